package router_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// taking returns a handler that needs d, and gives up when its context ends.
func taking(d time.Duration) bus.Handler {
	return func(ctx context.Context, _ *bus.Message) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func TestARouteKeepsExactlyItsConcurrencyBusy(t *testing.T) {
	for want, opts := range map[int][]router.RouteOption{
		1:   {router.Concurrency(1)},
		32:  nil,
		500: {router.Concurrency(500)},
	} {
		inVirtualTime(t, func(f *fixture) {
			var started atomic.Int32
			f.serve(func(context.Context, *bus.Message) error {
				started.Add(1)
				time.Sleep(time.Second)
				return nil
			}, opts...)
			f.publish(placed, 3*want)

			for wave := 1; wave <= 3; wave++ {
				assert.EqualValues(f, wave*want, started.Load())
				time.Sleep(time.Second)
				synctest.Wait()
			}
		})
	}
}

func TestABusyRouteHoldsUpNoOther(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var emails atomic.Int32
		r := f.newRouter()
		r.Handle(billing, placed, taking(time.Hour), router.Concurrency(1))
		r.Handle("email", placed, func(context.Context, *bus.Message) error {
			emails.Add(1)
			return nil
		})
		f.start(r)
		f.publish(placed, 10)

		assert.EqualValues(f, 10, emails.Load())
	})
}

func TestAnIdleRouterStopsAtOnce(t *testing.T) {
	inVirtualTime(t, func(f *fixture) { assert.Zero(f, timed(f.serve(succeed))) })
}

func TestADrainFinishesRunningHandlersAndStartsNoMore(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		stop := f.serve(taking(3*time.Second), router.Concurrency(2))
		f.publish(placed, 5)

		assert.Equal(f, 3*time.Second, timed(stop))
		assert.Len(f, f.waiting(), 3)
		assert.Empty(f, f.log.String())
	})
}

func TestAFailureWithinTheGraceIsStillAFailure(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		stop := f.serve(func(context.Context, *bus.Message) error {
			time.Sleep(time.Second)
			return errDeclined
		})
		f.publish(placed, 1)
		stop()

		assert.Equal(f, []string{"card declined"}, f.causes())
	})
}

func TestPastTheGraceAHandlerIsCancelledAndItsMessageReleased(t *testing.T) {
	for grace, opts := range map[time.Duration][]router.Option{
		20 * time.Second: nil,
		time.Minute:      {router.Grace(time.Minute)},
		0:                {router.Grace(0)},
	} {
		inVirtualTime(t, func(f *fixture) {
			r := f.newRouter(opts...)
			r.Handle(billing, placed, func(ctx context.Context, _ *bus.Message) error {
				<-ctx.Done()
				assert.ErrorIs(f, context.Cause(ctx), bus.ErrShutdown)
				return bus.Permanent(errDeclined)
			})
			stop := f.start(r)
			f.publish(placed, 1)

			assert.Equal(f, grace, timed(stop))
			assert.Empty(f, f.causes())
			assert.Equal(f, []bus.Info{{Topic: placed, Group: billing, Attempt: 1}}, f.waiting())
		})
	}
}

func TestASuccessJustPastTheGraceIsAcknowledged(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		stop := f.serve(func(ctx context.Context, _ *bus.Message) error {
			<-ctx.Done()
			time.Sleep(500 * time.Millisecond)
			return nil
		})
		f.publish(placed, 1)
		stop()

		assert.Empty(f, f.waiting())
	})
}

func TestAHandlerThatIgnoresItsContextCannotHoldUpRun(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		stop := f.serve(func(context.Context, *bus.Message) error {
			time.Sleep(time.Hour)
			return nil
		})
		f.publish(placed, 1)

		assert.Equal(f, 21*time.Second, timed(stop))
		assert.Contains(f, f.log.String(), "ignored its cancelled context")
		time.Sleep(time.Hour) // Its success comes too late to count.
		assert.Len(f, f.waiting(), 1)
	})
}

func TestRoutesDrainTogether(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter(router.Grace(time.Minute))
		for i := range 20 {
			r.Handle(fmt.Sprint("group", i), placed, taking(time.Hour))
		}
		stop := f.start(r)
		f.publish(placed, 1)

		assert.Equal(f, time.Minute, timed(stop))
	})
}

// stallingAt returns a transport on which one kind of call hangs until its context ends.
func stallingAt(stalled string, transport bus.Transport) bus.Transport {
	return hooked{transport, func(ctx context.Context, call, _ string) error {
		if call != stalled {
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	}}
}

func TestATransportThatCannotSettleCannotHoldUpRun(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.routerOn(stallingAt("Close", f.transport))
		r.Handle(billing, placed, succeed)

		assert.Equal(f, 5*time.Second, timed(f.start(r)))
		assert.Contains(f, f.log.String(), "some outcomes were not stored")
	})
}

func TestBeingStoppedWhileStartingIsACleanStop(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.routerOn(stallingAt("Declare", f.transport))
		r.Handle(billing, placed, succeed)
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()

		assert.NoError(f, r.Run(ctx))
		assert.False(f, isRunning(r))
	})
}

func TestRunDrainsAndFailsWhenTheTransportIsClosedUnderIt(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter()
		r.Handle(billing, placed, taking(3*time.Second))
		r.Handle("email", placed, succeed)
		result := f.run(f.Context(), r)
		f.publish(placed, 1)
		require.NoError(f, f.transport.Close(f.Context()))

		assert.Equal(f, 3*time.Second, timed(func() { assert.ErrorIs(f, <-result, bus.ErrClosed) }))
		assert.Contains(f, f.log.String(), "the router stopped")
	})
}
