package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

var errStolen = errors.New("card stolen")

// retry124 retries after 1 s, 2 s and 4 s.
func retry124(opts ...middleware.RetryOption) bus.Middleware {
	return middleware.Retry(middleware.Delays(seconds(1, 2, 4)...), opts...)
}

func onlyDeclined() middleware.RetryOption {
	return middleware.RetryIf(func(err error) bool { return errors.Is(err, errDeclined) })
}

// hooks returns options that write what they are told into a diary.
func hooks(diary *[]string) []middleware.RetryOption {
	return []middleware.RetryOption{
		middleware.OnRetry(func(ctx context.Context, msg *bus.Message, err error, delay time.Duration) {
			*diary = append(*diary, fmt.Sprintf("%s, attempt %d: %v; retry in %v", msg.Payload, bus.InfoFrom(ctx).Attempt, err, delay))
		}),
		middleware.OnGiveUp(func(ctx context.Context, msg *bus.Message, err error) {
			*diary = append(*diary, fmt.Sprintf("%s, attempt %d: %v; give up", msg.Payload, bus.InfoFrom(ctx).Attempt, err))
		}),
	}
}

func TestRetryFollowsItsScheduleAndThenGivesUp(t *testing.T) {
	assert.Equal(t, story{seconds(0, 1, 3, 7), []int{1, 2, 3, 4}, "card declined"},
		follow(t, returning(errDeclined), retry124()))
}

func TestRetryEndsWithTheFirstSuccess(t *testing.T) {
	assert.Equal(t, story{seconds(0, 1), []int{1, 2}, ""}, follow(t, returning(errDeclined, nil), retry124()))
}

func TestAHundredQuadraticRetriesEndAfter93Hours59Minutes10Seconds(t *testing.T) {
	began := time.Now()
	s := follow(t, returning(errDeclined), middleware.Retry(middleware.Quadratic(time.Second, 100)))
	t.Logf("real time: %v", time.Since(began))

	require.Len(t, s.calls, 101)
	assert.Equal(t, "93h59m10s", s.calls[100].String())
	assert.Equal(t, 101, s.attempts[100])
	assert.Equal(t, "card declined", s.cause)
}

func TestAPanicIsRetried(t *testing.T) {
	s := follow(t, func(context.Context, *bus.Message) error { panic("out of ink") }, retry124())
	assert.Equal(t, story{seconds(0, 1, 3, 7), []int{1, 2, 3, 4}, "panic: out of ink"}, s)
}

func TestANackIsRetried(t *testing.T) {
	s := follow(t, func(ctx context.Context, msg *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt == 1 {
			msg.Nack()
		}
		return nil
	}, retry124())
	assert.Equal(t, story{seconds(0, 1), []int{1, 2}, ""}, s)
}

func TestAPermanentErrorIsNotRetried(t *testing.T) {
	for _, permanent := range []func(error) error{bus.Permanent, backoff.Permanent} {
		s := follow(t, returning(errDeclined, fmt.Errorf("charge: %w", permanent(errStolen))), retry124())
		assert.Equal(t, story{seconds(0, 1), []int{1, 2}, "charge: card stolen"}, s)
	}
}

func TestAHandlersRetryAfterOverridesTheDelayButNotTheLimit(t *testing.T) {
	assert.Equal(t, story{seconds(0, 60, 120, 180), []int{1, 2, 3, 4}, "card declined"},
		follow(t, returning(bus.RetryAfter(errDeclined, time.Minute)), retry124()))
}

func TestASnoozeUsesNoneOfTheSchedule(t *testing.T) {
	snooze := bus.Snooze(time.Minute)
	assert.Equal(t, story{seconds(0, 60, 61, 121, 123, 127), []int{1, 1, 2, 2, 3, 4}, "card declined"},
		follow(t, returning(snooze, errDeclined, snooze, errDeclined), retry124()))
}

func TestRetryIfGivesUpOnOtherErrorsUnlessTheHandlerAsksForARetry(t *testing.T) {
	s := follow(t, returning(errDeclined, bus.RetryAfter(errStolen, time.Minute), errStolen), retry124(onlyDeclined()))
	assert.Equal(t, story{seconds(0, 1, 61), []int{1, 2, 3}, "card stolen"}, s)
}

func TestTheHooksHearOfEachRetryAndOfGivingUp(t *testing.T) {
	var diary []string
	follow(t, returning(errDeclined, bus.Snooze(time.Hour), bus.RetryAfter(errStolen, time.Minute), errDeclined), retry124(hooks(&diary)...))
	assert.Equal(t, []string{
		"order 42, attempt 1: card declined; retry in 1s",
		"order 42, attempt 2: card stolen; retry in 1m0s",
		"order 42, attempt 3: card declined; retry in 4s",
		"order 42, attempt 4: card declined; give up",
	}, diary)
}

func TestOnGiveUpHearsOfAnErrorThatIsNotToBeRetried(t *testing.T) {
	for _, err := range []error{errStolen, bus.Permanent(errDeclined), bus.RetryAfter(errDeclined, bus.MaxDelay+1)} {
		var diary []string
		s := follow(t, returning(err), retry124(append(hooks(&diary), onlyDeclined())...))
		assert.Contains(t, s.cause, err.Error())
		assert.Equal(t, []string{"order 42, attempt 1: " + s.cause + "; give up"}, diary)
	}
}

func TestTheHooksHearNothingOfAFailureThatShutdownCaused(t *testing.T) {
	var diary []string
	assert.Equal(t, story{seconds(0), []int{1}, ""}, follow(t, hang, retry124(hooks(&diary)...)))
	assert.Empty(t, diary)
}

func TestTheInnerOfTwoRetriesDecidesAlone(t *testing.T) {
	var diary []string
	outer := retry124(append(hooks(&diary), middleware.Quick(2, time.Second))...)
	for _, inner := range [][]time.Duration{seconds(10), seconds(10, 10, 10, 10, 10)} {
		s := follow(t, returning(errDeclined), outer, middleware.Retry(middleware.Delays(inner...)))
		assert.Equal(t, seconds(0, 10, 20, 30, 40, 50)[:len(inner)+1], s.calls)
	}
	assert.Empty(t, diary)
}

func TestQuickTriesAllCountAsTheFirstAttempt(t *testing.T) {
	quick := retry124(middleware.Quick(2, 250*time.Millisecond))
	assert.Equal(t, story{seconds(0, 0.25, 0.5, 1.5, 3.5, 7.5), []int{1, 1, 1, 2, 3, 4}, "card declined"},
		follow(t, returning(errDeclined), quick))
}

func TestQuickTriesEndWithAnythingButAFailureToRetry(t *testing.T) {
	quick := retry124(middleware.Quick(5, 250*time.Millisecond), onlyDeclined())
	for second, want := range map[error]story{
		nil:                                      {seconds(0, 0.25), []int{1, 1}, ""},
		errStolen:                                {seconds(0, 0.25), []int{1, 1}, "card stolen"},
		bus.Permanent(errDeclined):               {seconds(0, 0.25), []int{1, 1}, "card declined"},
		bus.RetryAfter(errDeclined, time.Minute): {seconds(0, 0.25, 60.25), []int{1, 1, 2}, ""},
	} {
		assert.Equal(t, want, follow(t, returning(errDeclined, second, nil), quick), "after %v", second)
	}
}

func TestEachQuickTryGetsTheMessageAsItWasReceived(t *testing.T) {
	var seen []string
	follow(t, func(_ context.Context, msg *bus.Message) error {
		seen = append(seen, string(msg.Payload)+msg.Metadata.Get("stain"))
		clear(msg.Payload)
		msg.Metadata.Set("stain", "ink")
		msg.Nack()
		return nil
	}, middleware.Retry(middleware.Delays(), middleware.Quick(2, 0)))
	assert.Equal(t, []string{"order 42", "order 42", "order 42"}, seen)
}

func TestShutdownCutsAQuickPauseShortAndSpendsNothing(t *testing.T) {
	assert.Equal(t, story{seconds(0), []int{1}, ""},
		follow(t, returning(errDeclined), middleware.Retry(middleware.Delays(), middleware.Quick(1, bus.MaxDelay))))
}

func TestRetryWithoutAScheduleIsAWiringMistake(t *testing.T) {
	r := router.New(memory.New(), router.Logger(slog.New(slog.DiscardHandler)))
	r.Handle("billing", "order.*", hang, router.Use(middleware.Retry(nil)))
	assert.ErrorContains(t, r.Run(t.Context()), "a middleware is nil")
}

func TestWithoutRetryNothingLimitsAHandlersRetryAfter(t *testing.T) {
	inService(t, func(s *service) {
		s.publish("1")
		calls := s.runFor(100*time.Minute+time.Second, 1, returning(bus.RetryAfter(errDeclined, time.Minute)))
		assert.Len(s, calls, 101)
		s.expectDeadLetters(0)
	})
}
