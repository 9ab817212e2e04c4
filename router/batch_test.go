package router_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

func (f *fixture) serveBatches(size int, handler router.BatchHandler, opts ...router.RouteOption) (stop func()) {
	r := f.newRouter()
	r.HandleBatch(billing, placed, size, time.Second, handler, opts...)
	return f.start(r)
}

func TestABatchRunsWhenItIsFullOrHasWaitedOrTheRouterStops(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var sizes record[int]
		stop := f.serveBatches(10, func(_ context.Context, msgs []*bus.Message) []error { sizes.add(len(msgs)); return nil })
		f.publish(placed, 23)
		assert.Equal(f, []int{10, 10}, sizes.all())
		time.Sleep(time.Second + time.Millisecond)
		assert.Equal(f, []int{10, 10, 3}, sizes.all())

		f.publish(placed, 4)
		began := time.Now()
		stop()
		assert.Equal(f, []int{10, 10, 3, 4}, sizes.all())
		assert.Zero(f, time.Since(began))
		assert.Empty(f, f.waiting())
	})
}

func TestOnlyTheFailedMessagesOfABatchAreRetried(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var attempts record[int]
		f.serveBatches(3, func(_ context.Context, msgs []*bus.Message) []error {
			for _, msg := range msgs {
				attempts.add(bus.InfoFrom(msg.Context()).Attempt)
			}
			return []error{nil, errDeclined, bus.Permanent(errDeclined)}[:len(msgs)]
		}, router.Use(middleware.Retry(middleware.Delays(time.Minute))))
		f.publish(placed, 3)
		time.Sleep(time.Hour)
		assert.Equal(f, []int{1, 1, 1, 2}, attempts.all())
		assert.Equal(f, []string{"card declined"}, f.causes())
	})
}

func TestABatchHandlerThatMisbehavesFailsEveryMessage(t *testing.T) {
	for cause, handler := range map[string]router.BatchHandler{
		"panic: oops":      func(context.Context, []*bus.Message) []error { panic("oops") },
		"1 for 2 messages": func(context.Context, []*bus.Message) []error { return []error{nil} },
		"ended its gorout": func(context.Context, []*bus.Message) []error { runtime.Goexit(); return nil },
		"timed out": func(ctx context.Context, _ []*bus.Message) []error {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			return []error{ctx.Err(), ctx.Err()}
		},
	} {
		inVirtualTime(t, func(f *fixture) {
			f.serveBatches(2, handler, router.Use(middleware.Timeout(time.Minute)))
			f.publish(placed, 2)
			time.Sleep(time.Hour)
			require.Len(f, f.causes(), 2, cause)
			for _, got := range f.causes() {
				assert.Contains(f, got, cause)
			}
		})
	}
}

func TestConcurrencyCountsBatches(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var sizes record[int]
		f.serveBatches(10, func(_ context.Context, msgs []*bus.Message) []error {
			sizes.add(len(msgs))
			time.Sleep(time.Minute)
			return nil
		}, router.Concurrency(1))
		for range 5 {
			f.publish(placed, 1)
			time.Sleep(2 * time.Second)
		}
		assert.Equal(f, []int{1}, sizes.all())
		time.Sleep(time.Hour)
		assert.Equal(f, []int{1, 4}, sizes.all(), "the next batch goes on filling while it waits")
	})
}

func TestABadBatchIsAWiringMistake(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter()
		r.HandleBatch("empty", placed, 0, time.Second, func(context.Context, []*bus.Message) []error { return nil })
		r.HandleBatch("absent", placed, 10, time.Second, nil)
		err := r.Run(f.Context())
		require.ErrorContains(f, err, `group "empty": batches of 0`)
		require.ErrorContains(f, err, `group "absent": the handler is nil`)
	})
}
