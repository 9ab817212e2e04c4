package router

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	defaultConcurrency = 32
	defaultGrace       = 20 * time.Second
	defaultStrayGrace  = 5 * time.Minute

	maxConcurrency = 50_000 // AMQP counts a consumer's window in 16 bits
)

// An Option configures a router.
type Option func(*Router)

// Grace sets how long running handlers keep a live context after Run's context
// has ended. A handler that fails after that has its message released, with no
// attempt spent. The default is 20 s, which leaves time to settle within the 30 s
// that Kubernetes allows.
func Grace(d time.Duration) Option {
	return func(r *Router) { r.grace = d }
}

// StrayGrace sets how long a message whose topic is outside its group's
// patterns is offered to other instances, which may run another version, before
// it becomes a dead letter. The default is 5 minutes.
func StrayGrace(d time.Duration) Option {
	return func(r *Router) { r.strayGrace = d }
}

// Logger sets where dead letters, panics and shutdown problems are reported.
// The default is [slog.Default].
func Logger(logger *slog.Logger) Option {
	return func(r *Router) { r.logger = cmp.Or(logger, r.logger) }
}

// A RouteOption configures one route.
type RouteOption func(*route)

// Concurrency sets how many messages the route handles at once, from 1 to
// 50,000. The default is 32.
func Concurrency(n int) RouteOption {
	return func(rt *route) { rt.concurrency = n }
}

// Also gives the group more patterns. A message that matches several is
// delivered once.
func Also(patterns ...string) RouteOption {
	return func(rt *route) { rt.group.Patterns = append(rt.group.Patterns, patterns...) }
}

// Ordered handles the messages of each key (see [bus.SetKey]) one at a time and
// in order, across all instances, and different keys in parallel. A failing message
// holds its key back until it succeeds or becomes a dead letter.
//
// It must be chosen when the group is first declared. On RabbitMQ one instance is
// active at a time and a key can be held for only so long; see docs/ordering.md.
func Ordered() RouteOption {
	return func(rt *route) { rt.group.Ordered = true }
}

// Temporary gives each instance its own copy of every message, from when it
// starts until its transport is closed. It suits caches and live views.
func Temporary() RouteOption {
	return func(rt *route) { rt.group.Temporary = true }
}

// Use adds middleware to this route alone, inside the router's. The first is
// outermost.
func Use(middleware ...bus.Middleware) RouteOption {
	return func(rt *route) { rt.middleware = append(rt.middleware, middleware...) }
}
