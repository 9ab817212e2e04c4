package transporttest

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

const (
	payloadBytes = 256
	batchSize    = 100
	workers      = 64     // publishers or handlers at once
	roundSize    = 50_000 // bounds the backlog, however large b.N grows
)

// Benchmark measures publishing and consuming, in real time. An operation is one
// message of 256 bytes, and a benchmark fails unless each is handled exactly once.
func Benchmark(b *testing.B, config Config) {
	bench := func(name string, play func(*round)) {
		b.Run(name, func(b *testing.B) { playRounds(b, config, play) })
	}
	bench("PublishSingly", func(r *round) {
		r.timed(func() { r.publishAll(1, 1) })
		r.handleAll(succeed)
	})
	bench("PublishConcurrently", func(r *round) {
		r.timed(func() { r.publishAll(workers, 1) })
		r.handleAll(succeed)
	})
	bench("PublishInBatches", func(r *round) {
		r.timed(func() { r.publishAll(1, batchSize) })
		r.handleAll(succeed)
	})
	bench("Consume", func(r *round) {
		r.publishAll(workers, batchSize)
		r.timed(func() { r.handleAll(succeed) })
	})
	bench("EveryMessageFailsOnce", func(r *round) {
		r.publishAll(workers, batchSize)
		r.timed(func() { r.handleAll(failTimes(1, 10*time.Millisecond)) })
	})
}

func playRounds(b *testing.B, config Config, play func(*round)) {
	b.StopTimer()
	b.ReportAllocs()
	t := newScene(b.Context(), b, config)
	t.declare(billing, placed)
	payload := make([]byte, payloadBytes)
	for left := b.N; left > 0; left -= roundSize {
		r := &round{scene: t, b: b, msgs: make([]*bus.Message, min(left, roundSize))}
		for i := range r.msgs {
			r.msgs[i] = &bus.Message{UUID: strconv.Itoa(i), Payload: payload}
		}
		play(r)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
}

// A round takes some messages, whose IDs are their positions, through the store.
type round struct {
	*scene
	b    *testing.B
	msgs []*bus.Message
}

func (r *round) timed(work func()) {
	r.b.StartTimer()
	work()
	r.b.StopTimer()
}

func (r *round) publishAll(publishers, perCall int) {
	var running sync.WaitGroup
	for share := range slices.Chunk(r.msgs, (len(r.msgs)+publishers-1)/publishers) {
		running.Go(func() {
			for batch := range slices.Chunk(share, perCall) {
				if err := r.client.Publish(r.ctx, placed, batch...); err != nil {
					r.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	if r.Failed() {
		r.FailNow()
	}
}

// handleAll returns once every message has succeeded and been acknowledged.
func (r *round) handleAll(handler bus.Handler) {
	var handled, repeats atomic.Int64
	seen, done := make([]atomic.Bool, len(r.msgs)), make(chan struct{})
	service := r.newRouter()
	service.Handle(billing, placed, func(ctx context.Context, msg *bus.Message) error {
		if err := handler(ctx, msg); err != nil {
			return err
		}
		switch i, err := strconv.Atoi(msg.UUID); {
		case err != nil || i >= len(seen) || seen[i].Swap(true):
			repeats.Add(1)
		case handled.Add(1) == int64(len(seen)):
			close(done)
		}
		return nil
	}, router.Concurrency(workers))

	stop := r.start(r.ctx, service)
	select {
	case <-done:
	case <-time.After(5 * patience):
	}
	stop()
	require.Equal(r, int64(len(seen)), handled.Load(), "messages handled")
	assert.Zero(r, repeats.Load(), "messages handled twice, or never sent")
}
