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
	patience  = time.Minute
)

// RunLarge has all the messages of one key wait behind the first, in an ordered group's
// fixed window. It measures the process's heap, so its test cannot be parallel.
func RunLarge(t *testing.T, transport bus.Transport) {
	payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, size) }
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "scans", Patterns: []string{"scan"}, Ordered: true}))
	for i := range count {
		msg := &bus.Message{UUID: strconv.Itoa(i), Payload: payload(i)}
		bus.SetKey(msg, "one")
		require.NoError(t, transport.Publish(t.Context(), "scan", msg))
	}

	before, handled := LiveHeap(), make(chan *bus.Message)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	r := router.New(transport, router.Grace(0))
	r.Handle("scans", "scan", func(ctx context.Context, msg *bus.Message) error {
		select {
		case handled <- msg:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, router.Ordered())
	go func() {
		defer close(handled)
		assert.NoError(t, r.Run(ctx))
	}()

	awaitQuiet()
	assert.Less(t, LiveHeap()-before, int64(heapLimit))
	next := 0
	for msg := range handled {
		assert.Equal(t, strconv.Itoa(next), msg.UUID)
		assert.True(t, bytes.Equal(payload(next), msg.Payload), "the payload of message %d", next)
		if next++; next == count {
			stop()
		}
	}
	assert.Equal(t, count, next, "messages handled")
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
