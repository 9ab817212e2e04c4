package middleware_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

const timedOut = "timed out after 10s: context deadline exceeded"

var tenSeconds = middleware.Timeout(10 * time.Second)

func TestATimeoutIsRetriedOnEitherSideOfRetry(t *testing.T) {
	want := story{seconds(0, 11, 23, 37), []int{1, 2, 3, 4}, timedOut}
	assert.Equal(t, want, follow(t, hang, retry124(), tenSeconds), "inside")
	assert.Equal(t, want, follow(t, hang, tenSeconds, retry124()), "outside")
}

func TestATimeoutInsideRetryLimitsEachQuickTryAndOutsideAllOfThem(t *testing.T) {
	quick := middleware.Retry(middleware.Delays(), middleware.Quick(2, time.Second))
	assert.Equal(t, story{seconds(0, 11, 22), []int{1, 1, 1}, timedOut}, follow(t, hang, quick, tenSeconds), "inside")
	assert.Equal(t, story{seconds(0), []int{1}, timedOut}, follow(t, hang, tenSeconds, quick), "outside")
}

func TestNoQuickTryStartsOnceTheContextHasEnded(t *testing.T) {
	quick := middleware.Retry(middleware.Delays(), middleware.Quick(100, 0))
	for range 20 { // A select would choose at random between the pause and the context.
		assert.Equal(t, seconds(0), follow(t, hang, tenSeconds, quick).calls)
	}
}

func TestAFailureInTimeIsNotCalledATimeout(t *testing.T) {
	assert.Equal(t, "card declined", follow(t, returning(errDeclined), tenSeconds).cause)
}

func TestALateResultKeepsItsVerdict(t *testing.T) {
	results := returning(bus.Snooze(time.Minute), nil)
	late := func(ctx context.Context, msg *bus.Message) error {
		<-msg.Context().Done()
		return results(ctx, msg)
	}
	assert.Equal(t, story{seconds(0, 70), []int{1, 1}, ""}, follow(t, late, retry124(), tenSeconds))
}

func TestACancellationFromOutsideIsNotCalledATimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, context.Canceled, tenSeconds(hang)(ctx, bus.NewMessage(nil)))
}
