package bus

import (
	"context"
	"reflect"
	"sync"
)

// A Place is an end of a route's chain. Middleware that is right only there asks
// for it with [Place.Wrap], so that users cannot list it in a wrong order.
type Place int

const (
	// Outermost middleware sees every delivery, also one that the router keeps from
	// the handler, and gets the error that the router acts on. That is nil, an error
	// with a verdict, or [ErrShutdown] for a message that is released.
	Outermost Place = iota + 1
	// Innermost middleware is next to the handler, so all the rest sees what it returns.
	Innermost
)

// Wrap is m(next), except that a router moves m to p. Those with one place keep
// their order. A middleware returns the result as it is; wrapped again, m stays put.
func (p Place) Wrap(m Middleware, next Handler) Handler {
	return (&placed{p, m, next, sync.OnceValue(func() Handler { return m(next) })}).handle
}

// Unwrap returns what [Place.Wrap] made h of, or else 0, nil and h. It is for routers.
func (h Handler) Unwrap() (p Place, m Middleware, next Handler) {
	// A func has no fields. So it is known by its code, and then asked for its receiver.
	if reflect.ValueOf(h).Pointer() != reflect.ValueOf(new(placed).handle).Pointer() {
		return 0, nil, h
	}
	var found placed
	_ = h(context.WithValue(context.Background(), placedKey{}, &found), nil)
	return found.place, found.middleware, found.next
}

type placed struct {
	place      Place
	middleware Middleware
	next       Handler
	unmoved    func() Handler
}

type placedKey struct{}

func (p *placed) handle(ctx context.Context, msg *Message) error {
	if found, asked := ctx.Value(placedKey{}).(*placed); asked {
		*found = *p
		return nil
	}
	return p.unmoved()(ctx, msg)
}
