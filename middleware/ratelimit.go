package middleware

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
)

// longestWait is how long a worker may hold a message while it waits for its turn.
const longestWait = time.Minute

var errRateLimited = errors.New("the rate limit would keep a message waiting for over a minute")

// RateLimit starts handlers no faster than limiter allows. Routes that share a
// limiter share the rate, and each process has its own. Waiting spends no attempt:
// if a turn is over a minute away, the route pauses instead of holding messages.
func RateLimit(limiter *rate.Limiter) bus.Middleware {
	if limiter == nil {
		return nil // The router reports it as a wiring mistake.
	}
	front := make(chan struct{}, 1)
	return func(next bus.Handler) bus.Handler {
		return func(ctx context.Context, msg *bus.Message) error {
			if err := awaitTurn(ctx, limiter, front); err != nil {
				return err
			}
			return next(ctx, msg)
		}
	}
}

// awaitTurn lets only the worker at the front reserve a turn, because the limiter
// takes back only its latest reservation whole.
func awaitTurn(ctx context.Context, limiter *rate.Limiter, front chan struct{}) error {
	if limiter.Allow() {
		return nil
	}
	arrived := time.Now()
	select {
	case front <- struct{}{}:
		defer func() { <-front }()
	case <-ctx.Done():
		return bus.Snooze(time.Second)
	}
	turn := limiter.Reserve()
	if turn.Delay() > longestWait-time.Since(arrived) {
		turn.Cancel()
		return bus.Pause(errRateLimited, min(turn.Delay(), longestWait/2))
	}
	select {
	case <-time.After(turn.Delay()):
		return nil
	case <-ctx.Done():
		turn.Cancel()
		return bus.Snooze(time.Second)
	}
}
