package router_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

func returning(err error) bus.Handler {
	return func(context.Context, *bus.Message) error { return err }
}

func TestASuccessIsAcknowledgedInSilence(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		stop := f.serve(succeed)
		f.publish(placed, 1)
		stop()

		assert.Empty(f, f.waiting())
		assert.Empty(f, f.causes())
		assert.Empty(f, f.log.String())
	})
}

func TestAFailureWithNoRetryIsALoggedDeadLetter(t *testing.T) {
	for _, err := range []error{errDeclined, bus.Permanent(errDeclined), context.Canceled} {
		inVirtualTime(t, func(f *fixture) {
			f.serve(returning(err))
			f.publish(placed, 1)

			assert.Equal(f, []string{err.Error()}, f.causes())
			assert.Regexp(f, `dead letter" group=billing topic=order.placed id=\S+ attempt=1 error=`, f.log.String())
		})
	}
}

func TestARetrySpendsAnAttemptAndASnoozeDoesNot(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		verdicts := []error{bus.RetryAfter(errDeclined, time.Minute), bus.Snooze(time.Hour), nil}
		var seen record[bus.Info]
		f.serve(func(ctx context.Context, _ *bus.Message) error {
			info := bus.InfoFrom(ctx)
			assert.True(f, info.Due.IsZero() || info.Due.Equal(time.Now()), "it came at %v, not when due", time.Now())
			seen.add(info)
			return verdicts[len(seen.all())-1]
		})
		start := time.Now()
		f.publish(placed, 1)
		time.Sleep(24 * time.Hour)

		history := []bus.Failure{{Attempt: 1, At: start.UTC(), Error: "card declined"}}
		assert.Equal(f, []bus.Info{
			{Topic: placed, Group: billing, Attempt: 1},
			{Topic: placed, Group: billing, Attempt: 2, Due: start.Add(time.Minute), History: history},
			{Topic: placed, Group: billing, Attempt: 2, Due: start.Add(time.Minute + time.Hour), History: history},
		}, seen.all())
	})
}

func TestADelayPastTheLimitIsADeadLetterThatSaysSo(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.serve(returning(bus.RetryAfter(errDeclined, bus.MaxDelay+1)))
		f.publish(placed, 1)

		require.Len(f, f.causes(), 1)
		assert.Regexp(f, "^delay is too large.*card declined$", f.causes()[0])
	})
}

func TestMiddlewareSeesAHandlersPanicAsAnError(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var seen record[string]
		f.serve(func(context.Context, *bus.Message) error { panic("out of ink") },
			router.Use(func(next bus.Handler) bus.Handler {
				return func(ctx context.Context, msg *bus.Message) error {
					seen.add(next(ctx, msg).Error())
					return nil
				}
			}))
		f.publish(placed, 1)

		assert.Equal(f, []string{"panic: out of ink"}, seen.all())
		assert.Empty(f, f.causes())
		assert.Contains(f, f.log.String(), "settle_test.go", "the log has the stack")
	})
}

func TestAPanicInMiddlewareIsADeadLetter(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.serve(succeed, router.Concurrency(1), router.Use(func(bus.Handler) bus.Handler {
			return func(context.Context, *bus.Message) error { panic(errors.New("out of ink")) }
		}))
		f.publish(placed, 2)

		assert.Equal(f, []string{"panic: out of ink", "panic: out of ink"}, f.causes())
	})
}

type bankError struct{ reason string }

func (e *bankError) Error() string { return e.reason }

func TestANilPointerReturnedAsAnErrorIsADeadLetter(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.serve(returning((*bankError)(nil)))
		f.publish(placed, 1)

		require.Len(f, f.causes(), 1)
		assert.Contains(f, f.causes()[0], "nil pointer")
	})
}

func TestGoexitIsADeadLetterAndCostsNoWorker(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		f.serve(func(context.Context, *bus.Message) error {
			runtime.Goexit()
			return nil
		}, router.Concurrency(1))
		f.publish(placed, 3)

		require.Len(f, f.causes(), 3)
		assert.Contains(f, f.causes()[0], "ended its goroutine")
	})
}

func TestTheReturnValueOutranksAckAndNackIsAFailure(t *testing.T) {
	for name, tt := range map[string]struct {
		call   func(*bus.Message) bool
		result error
		causes []string
	}{
		"Ack, then nil":       {(*bus.Message).Ack, nil, nil},
		"Ack, then an error":  {(*bus.Message).Ack, errDeclined, []string{errDeclined.Error()}},
		"Nack, then nil":      {(*bus.Message).Nack, nil, []string{bus.ErrNacked.Error()}},
		"Nack, then an error": {(*bus.Message).Nack, errDeclined, []string{errDeclined.Error()}},
	} {
		inVirtualTime(t, func(f *fixture) {
			stop := f.serve(func(_ context.Context, msg *bus.Message) error {
				tt.call(msg)
				return tt.result
			})
			f.publish(placed, 1)
			stop()

			assert.Equal(f, tt.causes, f.causes(), name)
			assert.Empty(f, f.waiting(), name)
		})
	}
}

func TestTheHandlerAndItsMessageShareAContextWithRunsValues(t *testing.T) {
	type tenant struct{}
	inVirtualTime(t, func(f *fixture) {
		var calls atomic.Int32
		r := f.newRouter()
		r.Handle(billing, placed, func(ctx context.Context, msg *bus.Message) error {
			calls.Add(1)
			assert.Same(f, ctx, msg.Context())
			assert.Equal(f, "acme", ctx.Value(tenant{}))
			return nil
		})
		f.run(context.WithValue(f.Context(), tenant{}, "acme"), r)
		f.publish(placed, 1)

		assert.EqualValues(f, 1, calls.Load())
	})
}

func TestAStrayMessageIsADeadLetterExactlyWhenItsGraceEnds(t *testing.T) {
	for grace, opts := range map[time.Duration][]router.Option{
		5 * time.Minute: nil,
		time.Hour:       {router.StrayGrace(time.Hour)},
	} {
		inVirtualTime(t, func(f *fixture) {
			r := f.newRouter(opts...)
			r.Declare(billing, "refund.*")
			r.Handle(billing, placed, succeed)
			f.start(r)
			f.publish("refund.issued", 1)

			time.Sleep(grace - time.Nanosecond)
			synctest.Wait()
			assert.Empty(f, f.causes())
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			assert.Equal(f, []string{`topic "refund.issued" is outside the group's patterns ["order.placed"]`}, f.causes())
		})
	}
}
