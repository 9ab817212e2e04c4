package router

import (
	"errors"
	"fmt"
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

	// What a delivery goes through: the handler inside all its middleware, or what
	// stands in for that when the message is a stray or has crashed the process.
	chain, strayChain, crashedChain bus.Handler
}

func newRoute(r *Router, group, pattern string, opts []RouteOption) *route {
	rt := &route{router: r, group: bus.Group{Name: group, Patterns: []string{pattern}}, concurrency: defaultConcurrency, brake: newBrake()}
	for _, opt := range opts {
		opt(rt)
	}
	return rt
}

// check reports a mistake in how the route was registered.
func (rt *route) check() error {
	switch {
	case rt.mistake != nil:
		return rt.mistake
	case rt.concurrency < 1 || rt.concurrency > maxConcurrency:
		return fmt.Errorf("concurrency is %d; it must be from 1 to %d", rt.concurrency, maxConcurrency)
	case rt.handler == nil:
		return errors.New("the handler is nil")
	}
	return nil
}
