// Package routertest tests handlers with no broker and no waiting. It runs the
// real router and middleware on the memory transport, in virtual time.
//
//	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
//		k.Router.Use(middleware.Retry(middleware.Delays(time.Second, time.Hour)))
//		k.Router.Handle("billing", "order.placed", charge)
//		k.Publish("order.placed", bus.NewMessage(payload))
//		k.RunUntilIdle()
//		require.Len(t, k.Attempts("billing"), 3)
//	})
package routertest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// A Kit is a router under test. Its methods fail the test instead of returning
// errors, so call them from the test's own goroutine.
//
// Messages are handed to handlers only during [Kit.RunUntilIdle] and [Kit.Advance].
// In between, the test can read and change what its handlers use.
type Kit struct {
	// Router starts by itself when it is first needed, so wire it up before publishing.
	Router *router.Router
	// Transport is for the code under test to publish on. A topic that no group
	// takes is no error here, since it usually belongs to another service.
	Transport bus.Transport
	// Limits tell a run that will never end from a long one.
	Limits Limits

	t       *testing.T
	wire    *transport
	running sync.WaitGroup
}

// Run calls test with a new kit, inside a [synctest] bubble. Afterwards it stops
// the router, and prints the timeline if the test has failed. The router logs to
// the test's output, unless opts say otherwise.
//
// Make everything that handlers wait on, such as channels, inside test.
func Run(t *testing.T, test func(t *testing.T, k *Kit), opts ...router.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Helper()
		k := newKit(t, opts)
		t.Cleanup(k.finish)
		test(t, k)
	})
}

func newKit(t *testing.T, opts []router.Option) *Kit {
	k := &Kit{t: t, Limits: defaultLimits}
	k.wire = newTransport(sync.OnceValue(k.start))
	k.Transport = k.wire

	logger := router.Logger(slog.New(slog.NewTextHandler(t.Output(), nil)))
	k.Router = router.New(k.wire, slices.Concat([]router.Option{logger}, opts)...)
	k.Router.Use(k.wire.timeline.noteErrors)
	k.Router.Declare("routertest", "routertest") // A router needs a route, and a test of a publisher has none.
	return k
}

// start runs the router until the test ends, and waits until it is consuming.
func (k *Kit) start() error {
	stopped := make(chan error, 1)
	k.running.Go(func() { stopped <- k.Router.Run(k.t.Context()) })
	select {
	case <-k.Router.Running():
		return nil
	case err := <-stopped:
		return fmt.Errorf("the router did not start: %w", cmp.Or(err, k.t.Context().Err()))
	}
}

func (k *Kit) finish() {
	k.t.Helper()
	k.running.Wait()
	if err := k.wire.Close(context.Background()); err != nil {
		k.t.Errorf("routertest: %v", err)
	}
	if !k.t.Failed() && !k.t.Skipped() {
		for _, err := range k.wire.faults.unspent() {
			k.t.Errorf("routertest: %v", err)
		}
	}
	if k.t.Failed() {
		k.t.Log(k.Timeline())
	}
}

// Publish publishes the test's input, which no injected fault touches. It fails
// the test if no group takes the topic.
func (k *Kit) Publish(topic string, msgs ...*bus.Message) {
	k.t.Helper()
	k.must(k.wire.start())
	if !k.wire.takes(topic) {
		k.must(fmt.Errorf("publish to %q: %w", topic, bus.ErrUnroutable))
	}
	k.must(k.wire.store(k.t.Context(), bus.Outgoing{Topic: topic, Messages: msgs}))
}

// Publish is [Kit.Publish] for a typed topic.
func Publish[T any](k *Kit, topic bus.Topic[T], values ...T) {
	k.t.Helper()
	msgs := make([]*bus.Message, len(values))
	for i, value := range values {
		msg, err := topic.Encode(value)
		k.must(err)
		msgs[i] = msg
	}
	k.Publish(topic.Name(), msgs...)
}

// mustHave fails the test for a group that does not exist, about which any
// check for "none" would pass.
func (k *Kit) mustHave(group string) {
	k.t.Helper()
	k.must(k.wire.start())
	_, err := k.wire.group(group)
	k.must(err)
}

func (k *Kit) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatalf("routertest: %v", err)
	}
}
