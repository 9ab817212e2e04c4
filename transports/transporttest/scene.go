package transporttest

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// The suite has to pass on a busy machine, so it is strict only about being early.
const (
	patience = time.Minute            // the longest that a test may take
	never    = time.Hour              // a delay that no test outlasts
	silence  = 200 * time.Millisecond // how long to watch for what must not happen
	tick     = time.Millisecond       // a server's clock may be this coarse
)

// The group and topic of the tests that need only one.
const (
	billing = "billing"
	placed  = "order.placed"
)

var errDeclined = errors.New("card declined")

// A scene is one test with its store and a client of it. Its methods fail the
// test when they cannot do their job, so they belong on the test's goroutine.
type scene struct {
	testing.TB
	config Config
	ctx    context.Context
	open   Opener
	client bus.Transport
}

func newScene(ctx context.Context, tb testing.TB, config Config) *scene {
	t := &scene{TB: tb, config: config, ctx: ctx, open: config.NewStore(tb)}
	t.client = t.connect()
	return t
}

// connect opens a client, which has to outlive the context that opened it.
func (t *scene) connect() bus.Transport {
	t.Helper()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	client, err := t.open(ctx)
	require.NoError(t, err)
	t.closeAtEnd(client.Close)
	return client
}

func (t *scene) closeAtEnd(closer func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		assert.NoError(t, closer(ctx), "closing at the end of the test")
	})
}

// peer returns the scene as another process would see it.
func (t *scene) peer() *scene {
	t.Helper()
	peer := *t
	if t.config.Durable {
		peer.client = t.connect()
	}
	return &peer
}

// restart replaces the client, if the store can outlive it.
func (t *scene) restart() {
	t.Helper()
	if t.config.Durable {
		require.NoError(t, t.client.Close(t.ctx))
		t.client = t.connect()
	}
}

// ended returns a context that has been cancelled.
func (t *scene) ended() context.Context {
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	return ctx
}

func (t *scene) declare(name string, patterns ...string) {
	t.Helper()
	require.NoError(t, t.client.Declare(t.ctx, bus.Group{Name: name, Patterns: patterns}))
}

func (t *scene) publish(topic string, msgs ...*bus.Message) {
	t.Helper()
	require.NoError(t, t.client.Publish(t.ctx, topic, msgs...))
}

func (t *scene) publishAfter(delay time.Duration, topic string, msgs ...*bus.Message) {
	t.Helper()
	require.NoError(t, t.client.PublishAfter(t.ctx, delay, topic, msgs...))
}

// consume joins a group with a consumer, which has to outlive the context that made it.
func (t *scene) consume(name string, patterns ...string) bus.Consumer {
	t.Helper()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	consumer, err := t.client.Consume(ctx, bus.Group{Name: name, Patterns: patterns}, bus.ConsumeOptions{Concurrency: 64})
	require.NoError(t, err)
	t.closeAtEnd(consumer.Close)
	return consumer
}

func (t *scene) next(consumer bus.Consumer) bus.Delivery {
	t.Helper()
	delivery, err := consumer.Next(t.ctx)
	require.NoError(t, err, "waiting for a delivery")
	return delivery
}

func (t *scene) expectNoDelivery(consumer bus.Consumer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, silence)
	defer cancel()
	delivery, err := consumer.Next(ctx)
	if err == nil {
		t.Fatalf("unexpected delivery of %q: %+v", delivery.Message().UUID, delivery.Info())
	}
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

// newRouter returns a router that does not log the failures a test asks for.
func (t *scene) newRouter(opts ...router.Option) *router.Router {
	return router.New(t.client, append(opts, router.Logger(slog.New(slog.DiscardHandler)))...)
}

// start runs a router until ctx or the test ends. stop ends it sooner, and
// returns when it has drained.
func (t *scene) start(ctx context.Context, r *router.Router) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- r.Run(ctx) }()
	select {
	case <-r.Running():
	case err := <-result:
		cancel()
		t.Fatalf("the router did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-result, "stopping the router")
	})
	t.Cleanup(stop)
	return stop
}

// serve runs one route until the test ends.
func (t *scene) serve(group, pattern string, handler bus.Handler, opts ...router.RouteOption) *spy {
	t.Helper()
	s, r := t.spyOn(handler), t.newRouter()
	r.Handle(group, pattern, s.handle, opts...)
	t.start(t.ctx, r)
	return s
}

// bury publishes msgs and makes them dead letters of billing.
func (t *scene) bury(topic string, cause error, msgs ...*bus.Message) {
	t.Helper()
	consumer := t.consume(billing, topic)
	t.publish(topic, msgs...)
	for range msgs {
		delivery := t.next(consumer)
		delivery.DeadLetter(delivery.Info().WithFailure(cause))
	}
	require.NoError(t, consumer.Close(t.ctx))
}

func (t *scene) list(group string, filters ...bus.Filter) []bus.DeadLetter {
	t.Helper()
	letters, err := collect(t.ctx, t.client, group, filters...)
	require.NoError(t, err)
	return letters
}

// awaitLetters returns a group's dead letters once there are exactly n.
func (t *scene) awaitLetters(group string, n int) (letters []bus.DeadLetter) {
	t.Helper()
	t.until(strconv.Itoa(n)+" dead letters", func() bool {
		letters = t.list(group)
		return len(letters) >= n
	})
	require.Len(t, letters, n)
	return letters
}

// until polls for something that has no event to wait for.
func (t *scene) until(what string, happened func() bool) {
	t.Helper()
	for !happened() {
		time.Sleep(20 * time.Millisecond)
		require.NoError(t, t.ctx.Err(), "waiting for %s", what)
	}
}

// await returns the next value from a channel.
func await[T any](t *scene, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-t.ctx.Done():
		t.Fatalf("timed out waiting for %s", what)
	}
	return value
}

func collect(ctx context.Context, client bus.Transport, group string, filters ...bus.Filter) ([]bus.DeadLetter, error) {
	var letters []bus.DeadLetter
	for letter, err := range client.DeadLetters(ctx, group, filters...) {
		if err != nil {
			return letters, err
		}
		letters = append(letters, letter)
	}
	return letters, nil
}
