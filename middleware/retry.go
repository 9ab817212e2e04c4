// Package middleware holds the behaviour that most handlers want around them.
// Each piece is a [bus.Middleware] and works on every transport.
package middleware

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Retry has the transport redeliver a failed message on schedule s, and makes
// it a dead letter when the schedule ends. No worker waits meanwhile.
//
// [bus.Permanent] errors are not retried, and [bus.Snooze] passes through. When
// one Retry is inside another, as a route's is inside the router's, the inner
// one decides.
func Retry(s Schedule, opts ...RetryOption) bus.Middleware {
	if s == nil {
		return nil // The router reports it as a wiring mistake.
	}
	r := &retrier{schedule: s}
	for _, opt := range opts {
		opt(r)
	}
	return func(next bus.Handler) bus.Handler {
		if r.quickTries > 0 {
			next = r.quickly(next)
		}
		return func(ctx context.Context, msg *bus.Message) error {
			err := next(ctx, msg)
			if !undecided(ctx, err) {
				return err
			}
			return decidedError{r.decide(ctx, msg, err), err}
		}
	}
}

// A RetryOption configures [Retry].
type RetryOption func(*retrier)

// RetryIf retries only the errors that retryable accepts; the others become
// dead letters at once. A handler's own [bus.RetryAfter] is not put to it.
func RetryIf(retryable func(error) bool) RetryOption {
	return func(r *retrier) { r.retryable = retryable }
}

// OnRetry calls hook, on the handler's goroutine, each time a delayed retry is
// chosen. [bus.InfoFrom] gives the attempt that failed.
func OnRetry(hook func(ctx context.Context, msg *bus.Message, err error, delay time.Duration)) RetryOption {
	return func(r *retrier) { r.onRetry = hook }
}

// OnGiveUp calls hook, on the handler's goroutine, when a message is about to
// become a dead letter: its retries are spent, or the error is not one to retry.
func OnGiveUp(hook func(ctx context.Context, msg *bus.Message, err error)) RetryOption {
	return func(r *retrier) { r.onGiveUp = hook }
}

// Quick calls the handler up to tries more times, pause apart, before the first
// delayed retry. These calls hold the worker and all count as attempt 1.
func Quick(tries int, pause time.Duration) RetryOption {
	return func(r *retrier) { r.quickTries, r.quickPause = tries, pause }
}

type retrier struct {
	schedule   Schedule
	retryable  func(error) bool
	onRetry    func(context.Context, *bus.Message, error, time.Duration)
	onGiveUp   func(context.Context, *bus.Message, error)
	quickTries int
	quickPause time.Duration
}

// decide gives a failure its verdict.
func (r *retrier) decide(ctx context.Context, msg *bus.Message, err error) error {
	verdict := bus.VerdictOf(err)
	delay, ok := r.schedule(max(bus.InfoFrom(ctx).Attempt, 1))
	if verdict.Outcome == bus.Retried {
		delay = verdict.Delay
	} else if !r.wantsRetry(err) {
		ok = false
	}
	if tooLong := bus.CheckDelay(delay); ok && tooLong != nil {
		err, ok = fmt.Errorf("%w; after: %w", tooLong, err), false
	}
	if !ok {
		if r.onGiveUp != nil {
			r.onGiveUp(ctx, msg, err)
		}
		return bus.Permanent(err)
	}
	if r.onRetry != nil {
		r.onRetry(ctx, msg, err, delay)
	}
	return bus.RetryAfter(err, delay)
}

// wantsRetry reports whether err is a plain failure of a kind to retry.
func (r *retrier) wantsRetry(err error) bool {
	return bus.VerdictOf(err).Outcome == bus.Failed && (r.retryable == nil || r.retryable(err))
}

// quickly repeats a failing first attempt in place, each time on a fresh copy.
func (r *retrier) quickly(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt > 1 {
			return next(ctx, msg)
		}
		for range r.quickTries {
			fresh := msg.Copy()
			fresh.Payload = bytes.Clone(msg.Payload)
			err := next(bus.NewContext(ctx, bus.InfoFrom(ctx), fresh), fresh)
			if !r.wantsRetry(err) || ctx.Err() != nil {
				return err
			}
			select {
			case <-time.After(r.quickPause):
			case <-ctx.Done():
				return err
			}
		}
		return next(ctx, msg)
	}
}

// decidedError carries the verdict of a Retry past any Retry outside it.
type decidedError struct {
	error
	failure error // as the handler returned it
}

func (e decidedError) Unwrap() error { return e.error }

// beforeRetry returns err without the verdict that a Retry gave it.
func beforeRetry(err error) error {
	if decided, ok := errors.AsType[decidedError](err); ok {
		return decided.failure
	}
	return err
}

// undecided reports whether err is a failure that still needs a decision. One
// that shutdown may have caused does not: the router releases its message.
func undecided(ctx context.Context, err error) bool {
	switch bus.VerdictOf(err).Outcome {
	case bus.Failed, bus.Rejected, bus.Retried:
		_, decided := errors.AsType[decidedError](err)
		return !decided && !errors.Is(context.Cause(ctx), bus.ErrShutdown)
	default:
		return false
	}
}
