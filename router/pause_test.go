package router_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

func TestAPauseLetsRunningHandlersFinishPastTheGraceAndStartsNoMore(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var results record[error]
		r := f.newRouter(router.Grace(time.Second))
		r.Handle(billing, placed, func(ctx context.Context, _ *bus.Message) error {
			time.Sleep(time.Minute)
			results.add(ctx.Err())
			return nil
		}, router.Concurrency(1))
		f.start(r)
		f.publish(placed, 2)

		require.NoError(f, r.Pause(billing))
		time.Sleep(time.Hour)
		assert.Equal(f, []error{nil}, results.all())
		require.NoError(f, r.Ready(f.Context()), "a paused route is still ready")

		require.NoError(f, r.Resume(billing))
		time.Sleep(time.Hour)
		assert.Equal(f, []error{nil, nil}, results.all())
		require.ErrorIs(f, r.Pause("other"), bus.ErrUnknownGroup)
	})
}

func TestARouteCanStartPausedAndStopPaused(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter()
		r.Handle(billing, placed, succeed)
		require.NoError(f, r.Pause(billing))
		require.ErrorContains(f, r.Ready(f.Context()), "not started")
		stop := f.start(r)
		f.publish(placed, 3)
		stop()
		require.ErrorContains(f, r.Ready(f.Context()), "stopped")
		assert.Len(f, f.waiting(), 3)
	})
}

func TestAHandlersPauseStopsOnlyItsRouteUntilItEndsOrIsResumed(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var bills, emails record[int]
		r := f.newRouter()
		r.Handle(billing, placed, func(ctx context.Context, _ *bus.Message) error {
			if bills.add(bus.InfoFrom(ctx).Attempt); len(bills.all()) <= 2 {
				return bus.Pause(errDeclined, time.Hour)
			}
			return nil
		}, router.Concurrency(1))
		r.Handle("email", placed, func(context.Context, *bus.Message) error { emails.add(1); return nil })
		f.start(r)
		f.publish(placed, 3)
		time.Sleep(59 * time.Minute)
		assert.Len(f, bills.all(), 1)
		assert.Len(f, emails.all(), 3)
		assert.Contains(f, f.log.String(), "route paused")

		require.NoError(f, r.Resume(billing))
		synctest.Wait()
		assert.Len(f, bills.all(), 2)
		time.Sleep(61 * time.Minute)
		assert.Equal(f, []int{1, 1, 1, 1, 1}, bills.all())
	})
}

func TestAPausedTemporaryRouteKeepsItsConsumer(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var calls record[string]
		r := f.routerOn(hooked{f.transport, func(_ context.Context, call, _ string) error { calls.add(call); return nil }})
		r.Handle(billing, placed, func(context.Context, *bus.Message) error { calls.add("handler"); return nil }, router.Temporary())
		f.start(r)
		require.NoError(f, r.Pause(billing))
		synctest.Wait()
		f.publish(placed, 1)
		assert.Equal(f, []string{"Declare", "Consume"}, calls.all())
		require.NoError(f, r.Resume(billing))
		synctest.Wait()
		assert.Equal(f, []string{"Declare", "Consume", "handler"}, calls.all())
	})
}
