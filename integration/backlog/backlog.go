// Package backlog checks that a backlog of large messages does not end up in a consumer's memory.
package backlog

import (
	"bytes"
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

const (
	count     = 240
	size      = 900 << 10 // NATS takes a little under 1 MiB
	heapLimit = 140 << 20 // two thirds of the backlog
	retryWait = 5 * time.Second
	patience  = time.Minute
)

// RunLarge has messages wait in an ordered group's fixed window: half of them behind the
// first of their key, and the others for a retry. It measures the process's heap, so its test cannot be parallel.
func RunLarge(t *testing.T, transport bus.Transport) {
	payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, size) }
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "scans", Patterns: []string{"scan"}, Ordered: true}))
	for i := range count {
		msg := &bus.Message{UUID: strconv.Itoa(i), Payload: payload(i)}
		bus.SetKey(msg, strconv.Itoa(max(i-count/2, 0)))
		require.NoError(t, transport.Publish(t.Context(), "scan", msg))
	}

	before, handled := LiveHeap(), make(chan *bus.Message)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	r := router.New(transport, router.Grace(0))
	r.Handle("scans", "scan", func(ctx context.Context, msg *bus.Message) error {
		if bus.KeyOf(msg) != "0" && bus.InfoFrom(ctx).Attempt == 1 {
			return bus.RetryAfter(nil, retryWait)
		}
		select {
		case handled <- msg:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, router.Ordered(), router.Concurrency(4))
	go func() {
		defer close(handled)
		assert.NoError(t, r.Run(ctx))
	}()

	awaitQuiet()
	assert.Less(t, LiveHeap()-before, int64(heapLimit))
	next, total := 0, 0
	for msg := range handled {
		i, _ := strconv.Atoi(msg.UUID)
		assert.True(t, bytes.Equal(payload(i), msg.Payload), "the payload of message %d", i)
		if bus.KeyOf(msg) == "0" {
			assert.Equal(t, next, i)
			next++
		}
		if total++; total == count {
			stop()
		}
	}
	assert.Equal(t, count, total, "messages handled")
}

// awaitQuiet returns after a second in which no large payload has arrived.
func awaitQuiet() {
	var stats runtime.MemStats
	for last := uint64(0); ; last = stats.TotalAlloc {
		time.Sleep(time.Second)
		if runtime.ReadMemStats(&stats); stats.TotalAlloc-last < size {
			return
		}
	}
}

// LiveHeap collects the garbage, and returns how many bytes are left.
func LiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
