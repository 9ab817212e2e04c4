package router

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

var errPaused = errors.New("the route is paused")

// Pause stops a route on this router until [Router.Resume]. It does not wait:
// running handlers finish, and what was fetched ahead is then given back, so
// waiting messages spend no attempt and other instances can take them.
func (r *Router) Pause(group string) error {
	return r.withBrake(group, func(b *brake) { b.held = true })
}

// Resume ends a route's pause, whether that came from [Router.Pause] or from a
// handler's [bus.Pause].
func (r *Router) Resume(group string) error {
	return r.withBrake(group, func(b *brake) { b.held, b.until = false, time.Time{} })
}

func (r *Router) withBrake(group string, change func(*brake)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rt := range r.routes {
		if rt.group.Name == group && !rt.declareOnly {
			rt.brake.set(change)
			return nil
		}
	}
	return fmt.Errorf("%w on this router: %q", bus.ErrUnknownGroup, group)
}

// A brake holds a route's pauses.
type brake struct {
	changed chan struct{}

	mu    sync.Mutex
	held  bool      // by hand
	until time.Time // by a verdict
	stop  context.CancelCauseFunc
}

func newBrake() *brake { return &brake{changed: make(chan struct{}, 1), stop: func(error) {}} }

func (b *brake) set(change func(*brake)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if change(b); b.held || time.Until(b.until) > 0 {
		b.stop(errPaused)
	}
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// pauseFor reports whether the route was running.
func (b *brake) pauseFor(d time.Duration) (began bool) {
	b.set(func(b *brake) {
		began = time.Until(b.until) <= 0
		if until := time.Now().Add(d); until.After(b.until) {
			b.until = until
		}
	})
	return began
}

// guard has a pause, current or future, call stop.
func (b *brake) guard(stop context.CancelCauseFunc) {
	b.set(func(b *brake) { b.stop = stop })
}

// await returns when the route may run, or ctx ends.
func (b *brake) await(ctx context.Context) error {
	for ctx.Err() == nil {
		b.mu.Lock()
		held, left := b.held, time.Until(b.until)
		b.mu.Unlock()
		var over <-chan time.Time
		if !held {
			if left <= 0 {
				return nil
			}
			over = time.After(left)
		}
		select {
		case <-over:
		case <-b.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
