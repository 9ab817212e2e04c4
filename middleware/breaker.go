package middleware

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/reprisebus/reprise/bus"
)

const defaultOpenTime = 10 * time.Second

// CircuitBreaker pauses a route while whatever its handler depends on is down,
// so that waiting messages spend no attempts. After each pause one message probes,
// and a probe that fails spends none either. Put it after [Retry].
//
// Each route gets a breaker of its own. The zero Settings open it after six
// failures in a row, for 10 s. Errors that are [bus.Permanent], [bus.Snooze] or
// [bus.Pause] are not counted, unless settings has its own IsExcluded;
// [bus.RetryAfter] is.
//
// The pause stops every message of the route. Where each customer has a server of
// their own, leave the breaker out and make the route ordered by customer: a failing
// message then holds back its own key alone.
func CircuitBreaker(settings gobreaker.Settings) bus.Middleware {
	return func(next bus.Handler) bus.Handler {
		b := newBreaker(settings)
		return func(ctx context.Context, msg *bus.Message) error { return b.call(ctx, next, msg) }
	}
}

type breaker struct {
	circuit  *gobreaker.CircuitBreaker[struct{}]
	openTime time.Duration

	mu     sync.Mutex
	opened time.Time
	probed chan struct{} // made by those who wait for a probe; closed when a call ends
}

func newBreaker(settings gobreaker.Settings) *breaker {
	b := &breaker{openTime: cmp.Or(max(settings.Timeout, 0), defaultOpenTime)}
	settings.Timeout = b.openTime
	if settings.IsExcluded == nil {
		settings.IsExcluded = func(err error) bool {
			outcome := bus.VerdictOf(err).Outcome
			return outcome == bus.Rejected || outcome == bus.Snoozed || outcome == bus.Paused
		}
	}
	notify := settings.OnStateChange
	settings.OnStateChange = func(name string, from, to gobreaker.State) {
		if to == gobreaker.StateOpen {
			b.mu.Lock()
			b.opened = time.Now()
			b.mu.Unlock()
		}
		if notify != nil {
			notify(name, from, to)
		}
	}
	b.circuit = gobreaker.NewCircuitBreaker[struct{}](settings)
	return b
}

func (b *breaker) call(ctx context.Context, next bus.Handler, msg *bus.Message) error {
	var probed <-chan struct{}
	for {
		var result error
		ran := false
		_, err := b.circuit.Execute(func() (struct{}, error) {
			ran, result = true, next(ctx, msg)
			return struct{}{}, beforeRetry(result)
		})
		switch {
		case ran:
			b.wakeWaiters()
			if bus.VerdictOf(err).Outcome == bus.Failed && b.circuit.State() == gobreaker.StateOpen {
				return b.pause(err)
			}
			return result
		case errors.Is(err, gobreaker.ErrOpenState):
			return b.pause(err)
		case probed == nil: // Ask once more after subscribing, or the probe could end unseen.
			probed = b.nextCallEnds()
			continue
		}
		select {
		case <-probed:
			probed = nil
		case <-ctx.Done():
			return bus.Snooze(0)
		}
	}
}

// pause lasts until just after the breaker will let a probe through.
func (b *breaker) pause(cause error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return bus.Pause(cause, time.Until(b.opened.Add(b.openTime))+time.Millisecond)
}

func (b *breaker) nextCallEnds() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probed == nil {
		b.probed = make(chan struct{})
	}
	return b.probed
}

func (b *breaker) wakeWaiters() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probed != nil {
		close(b.probed)
		b.probed = nil
	}
}
