package router

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/reprisebus/reprise/bus"
)

var errNilHandler = errors.New("a middleware returned a nil handler")

// compose checks the route and builds its chains. The handler is guarded so that
// middleware sees its panic as an error.
func (rt *route) compose(middleware []bus.Middleware) error {
	if err := rt.check(); err != nil {
		return err
	}
	core := rt.guard(rt.handler.Call) // Innermost middleware joins it after the chain has reached it.
	chain := bus.Handler(func(ctx context.Context, msg *bus.Message) error { return core(ctx, msg) })
	var outermost []bus.Middleware
	for _, wrap := range slices.Backward(middleware) {
		if wrap == nil {
			return errors.New("a middleware is nil")
		}
		place, moved, rest := wrap(chain).Unwrap()
		switch chain = rest; place {
		case bus.Innermost:
			core = moved(core)
		case bus.Outermost:
			outermost = append(outermost, moved)
		}
		if chain == nil || core == nil {
			return errNilHandler
		}
	}

	rt.chain, rt.strayChain, rt.crashedChain = rt.conclude(chain), rt.conclude(rt.decline), rt.conclude(blame)
	for _, wrap := range outermost {
		for _, chain := range []*bus.Handler{&rt.chain, &rt.strayChain, &rt.crashedChain} {
			wrapped := wrap(*chain)
			if wrapped == nil {
				return errNilHandler
			}
			*chain = rt.conclude(wrapped)
		}
	}
	return nil
}

// conclude has a chain return what the router acts on, even if its middleware panics.
func (rt *route) conclude(chain bus.Handler) bus.Handler {
	chain = rt.guard(chain)
	return func(ctx context.Context, msg *bus.Message) error { return decide(ctx, chain(ctx, msg)) }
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
