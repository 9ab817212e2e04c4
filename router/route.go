package router

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
)

// A route is a group with its handler.
type route struct {
	router      *Router
	group       bus.Group
	handler     bus.Handler
	middleware  []bus.Middleware
	concurrency int
	declareOnly bool
	mistake     error // found while it was registered

	brake *brake
	crew  atomic.Pointer[crew] // the latest
	chain bus.Handler          // the handler inside all its middleware
}

func newRoute(r *Router, group, pattern string, opts []RouteOption) *route {
	rt := &route{router: r, group: bus.Group{Name: group, Patterns: []string{pattern}}, concurrency: defaultConcurrency, brake: newBrake()}
	for _, opt := range opts {
		opt(rt)
	}
	return rt
}

// compose checks the route and builds its chain. The handler is guarded so that
// middleware sees its panic as an error, and the whole chain so that a panic in
// middleware cannot end the process.
func (rt *route) compose(middleware []bus.Middleware) error {
	switch {
	case rt.mistake != nil:
		return rt.mistake
	case rt.concurrency < 1 || rt.concurrency > maxConcurrency:
		return fmt.Errorf("concurrency is %d; it must be from 1 to %d", rt.concurrency, maxConcurrency)
	case rt.handler == nil:
		return errors.New("the handler is nil")
	}
	chain := rt.guard(heedNack(rt.handler))
	for _, wrap := range slices.Backward(middleware) {
		if wrap == nil {
			return errors.New("a middleware is nil")
		}
		if chain = wrap(chain); chain == nil {
			return errors.New("a middleware returned a nil handler")
		}
	}
	rt.chain = rt.guard(chain)
	return nil
}

// guard turns a panic into an error.
func (rt *route) guard(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
				rt.router.logger.ErrorContext(ctx, "reprise: a handler panicked",
					"group", rt.group.Name, "error", err, "stack", string(debug.Stack()))
			}
		}()
		if err = next(ctx, msg); err != nil {
			_ = err.Error() // A nil pointer returned as an error panics here, rather than while it is settled.
		}
		return err
	}
}

// heedNack gives a handler written for Watermill what it expects: the context
// on the message, and a Nack that counts as a failure.
func heedNack(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		msg.SetContext(ctx)
		if err := next(ctx, msg); err != nil {
			return err
		}
		select {
		case <-msg.Nacked():
			return bus.ErrNacked
		default:
			return nil
		}
	}
}
