// Package router runs handlers on a transport: it keeps each route within its
// concurrency, settles every delivery by its handler's verdict, and drains on
// shutdown.
package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
)

// A Router holds routes and runs them. Wire it up first, then call Run once.
type Router struct {
	transport  bus.Transport
	logger     *slog.Logger
	grace      time.Duration
	strayGrace time.Duration
	running    chan struct{}
	dock       *dock
	prepare    func() error                    // ends the wiring, once
	run        atomic.Pointer[context.Context] // set once it is running; ends when it stops
	ran        atomic.Bool

	mu         sync.Mutex
	started    bool
	middleware []bus.Middleware
	routes     []*route
}

// New returns a router with no routes. The transport stays the caller's to close.
func New(transport bus.Transport, opts ...Option) *Router {
	r := &Router{
		transport:  transport,
		logger:     slog.Default(),
		grace:      defaultGrace,
		strayGrace: defaultStrayGrace,
		running:    make(chan struct{}),
		dock:       newDock(),
	}
	r.prepare = sync.OnceValue(r.compose)
	for _, opt := range opts {
		opt(r)
	}
	return r
}

// Use adds middleware to every route, whether that was registered before or
// after. The first is outermost, and all of it is outside a route's own,
// unless a middleware has a [bus.Place].
func (r *Router) Use(middleware ...bus.Middleware) {
	r.wire(func() { r.middleware = append(r.middleware, middleware...) })
}

// Handle makes handler the one handler of a group, which takes the topics that
// match pattern. Run reports any mistake.
func (r *Router) Handle(group, pattern string, handler bus.Handler, opts ...RouteOption) {
	rt := newRoute(r, group, pattern, opts)
	rt.handler = handler
	r.wire(func() { r.routes = append(r.routes, rt) })
}

// On is [Router.Handle] for a typed topic.
func On[T any](r *Router, group string, topic bus.Topic[T], handler func(ctx context.Context, value T) error, opts ...RouteOption) {
	r.Handle(group, topic.Name(), topic.Handler(handler), opts...)
}

// Declare makes Run create a group without consuming it, so that messages wait
// there for a service that has not started yet.
func (r *Router) Declare(group, pattern string, opts ...RouteOption) {
	rt := newRoute(r, group, pattern, opts)
	rt.declareOnly = true
	r.wire(func() { r.routes = append(r.routes, rt) })
}

func (r *Router) wire(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started {
		panic("router: routes and middleware must be added before Run")
	}
	change()
}

// Running is closed once every group exists and every route is consuming. It
// stays open if Run fails before that.
func (r *Router) Running() <-chan struct{} { return r.running }

// Ready reports why the router is not taking messages: it has not started, is
// shutting down, or cannot reach its transport's store. A pause does not count.
func (r *Router) Ready(ctx context.Context) error {
	run := r.run.Load()
	switch {
	case run == nil:
		return errors.New("the router has not started")
	case (*run).Err() != nil:
		return errors.New("the router is stopping or has stopped")
	}
	return r.transport.Ping(ctx)
}

// Run handles messages until ctx ends. It then takes no more, lets running
// handlers finish within the [Grace] period, and returns nil.
//
// Run fails, before anything is consumed, on a wiring mistake or a group that
// cannot be declared; and later if the transport is closed under it. It logs
// that error too, since it is often started with a bare go statement.
func (r *Router) Run(ctx context.Context) error {
	err := r.serve(ctx)
	if err != nil {
		r.logger.ErrorContext(ctx, "reprise: the router stopped", "error", err)
	}
	return err
}

func (r *Router) serve(ctx context.Context) error {
	if r.ran.Swap(true) {
		return errors.New("a router runs only once; make a new one")
	}
	consumers, err := r.connect(ctx, push)
	if err != nil {
		if r.prepare() == nil && ctx.Err() != nil { // Being stopped while starting is still a clean stop.
			return nil
		}
		return err
	}
	routes, ctx := errgroup.WithContext(ctx)
	r.run.Store(&ctx)
	close(r.running)
	for rt, consumer := range consumers {
		routes.Go(func() error { return rt.serve(ctx, consumer) })
	}
	<-ctx.Done()
	return routes.Wait()
}

// compose reports all the mistakes in the wiring, and builds each route's chain.
func (r *Router) compose() error {
	r.mu.Lock()
	r.started = true
	r.mu.Unlock()
	switch {
	case r.transport == nil:
		return errors.New("the router has no transport")
	case len(r.routes) == 0:
		return errors.New("the router has no routes; call Handle before Run")
	}

	var mistakes []error
	handled := map[string]bool{}
	for _, rt := range r.routes {
		mistakes = append(mistakes, rt.group.Check())
		if rt.declareOnly {
			continue
		}
		if handled[rt.group.Name] {
			mistakes = append(mistakes, fmt.Errorf("group %q has two handlers; give one of them several patterns with router.Also, or name another group", rt.group.Name))
		}
		handled[rt.group.Name] = true
		if err := rt.compose(slices.Concat(r.middleware, rt.middleware)); err != nil {
			mistakes = append(mistakes, fmt.Errorf("group %q: %w", rt.group.Name, err))
		}
	}
	return errors.Join(mistakes...)
}

// connect declares every group before it consumes any, so that a conflict on
// the broker stops the start with nothing fetched.
func (r *Router) connect(ctx context.Context, how fetching) (map[*route]bus.Consumer, error) {
	if err := r.prepare(); err != nil {
		return nil, err
	}
	err := r.eachRoute(func(rt *route) error { return r.transport.Declare(ctx, rt.group) })
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	consumers := map[*route]bus.Consumer{}
	err = r.eachRoute(func(rt *route) error {
		if rt.declareOnly {
			return nil
		}
		consumer, err := rt.consume(ctx, how)
		if err == nil {
			mu.Lock()
			consumers[rt] = consumer
			mu.Unlock()
		}
		return err
	})
	if err != nil {
		for rt, consumer := range consumers {
			rt.hangUp(ctx, consumer)
		}
		return nil, err
	}
	return consumers, nil
}

// eachRoute overlaps the round trips of a few routes at a time.
func (r *Router) eachRoute(do func(*route) error) error {
	var calls errgroup.Group
	calls.SetLimit(8)
	for _, rt := range r.routes {
		calls.Go(func() error { return do(rt) })
	}
	return calls.Wait()
}
