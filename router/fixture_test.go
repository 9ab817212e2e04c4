package router_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

const (
	billing = "billing"
	placed  = "order.placed"
)

var errDeclined = errors.New("card declined")

func succeed(context.Context, *bus.Message) error { return nil }

// A fixture is a test in virtual time, with a transport and a record of what
// its routers log. The bubble fails a test that leaves a goroutine behind.
type fixture struct {
	*testing.T
	transport *memory.Transport
	log       lockedBuffer
}

func inVirtualTime(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		transport := memory.New()
		t.Cleanup(func() { assert.NoError(t, transport.Close(context.Background())) })
		test(&fixture{T: t, transport: transport})
	})
}

func (f *fixture) newRouter(opts ...router.Option) *router.Router {
	return f.routerOn(f.transport, opts...)
}

func (f *fixture) routerOn(transport bus.Transport, opts ...router.Option) *router.Router {
	return router.New(transport, append(opts, router.Logger(slog.New(slog.NewTextHandler(&f.log, nil))))...)
}

// start runs a router until the test ends. stop ends it sooner, and returns
// when it has drained.
func (f *fixture) start(r *router.Router) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	result := f.run(ctx, r)
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f, <-result)
	})
	f.Cleanup(stop)
	require.True(f, isRunning(r), "the router did not start")
	return stop
}

// run starts a router and lets it get as far as it can.
func (f *fixture) run(ctx context.Context, r *router.Router) <-chan error {
	result := make(chan error, 1)
	go func() { result <- r.Run(ctx) }()
	synctest.Wait()
	return result
}

func isRunning(r *router.Router) bool {
	select {
	case <-r.Running():
		return true
	default:
		return false
	}
}

// serve starts a router whose one route gives placed to billing.
func (f *fixture) serve(handler bus.Handler, opts ...router.RouteOption) (stop func()) {
	r := f.newRouter()
	r.Handle(billing, placed, handler, opts...)
	return f.start(r)
}

// publish sends n messages and lets the handlers get as far as they can.
func (f *fixture) publish(topic string, n int) {
	for range n {
		require.NoError(f, f.transport.Publish(f.Context(), topic, bus.NewMessage(nil)))
	}
	synctest.Wait()
}

// causes returns the errors of billing's dead letters.
func (f *fixture) causes() (causes []string) {
	for letter, err := range f.transport.DeadLetters(f.Context(), billing) {
		require.NoError(f, err)
		causes = append(causes, letter.Error)
	}
	return causes
}

// waiting consumes and returns what is ready for billing.
func (f *fixture) waiting() []bus.Info {
	var seen record[bus.Info]
	r := f.newRouter()
	r.Handle(billing, "#", func(ctx context.Context, _ *bus.Message) error {
		seen.add(bus.InfoFrom(ctx))
		return nil
	})
	f.start(r)()
	return seen.all()
}

// A record collects values from any goroutine.
type record[T any] struct {
	mu     sync.Mutex
	values []T
}

func (r *record[T]) add(value T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.values
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A hooked transport lets a test see, delay or refuse the router's calls.
type hooked struct {
	bus.Transport
	before func(ctx context.Context, call, group string) error
}

func (h hooked) Declare(ctx context.Context, group bus.Group) error {
	if err := h.before(ctx, "Declare", group.Name); err != nil {
		return err
	}
	return h.Transport.Declare(ctx, group)
}

func (h hooked) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	if err := h.before(ctx, "Consume", group.Name); err != nil {
		return nil, err
	}
	consumer, err := h.Transport.Consume(ctx, group, opts)
	return hookedConsumer{consumer, h, group.Name}, err
}

type hookedConsumer struct {
	bus.Consumer
	transport hooked
	group     string
}

func (c hookedConsumer) Close(ctx context.Context) error {
	return errors.Join(c.transport.before(ctx, "Close", c.group), c.Consumer.Close(ctx))
}
