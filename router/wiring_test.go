package router_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

func TestAllWiringMistakesAreReportedBeforeTheTransportIsTouched(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.routerOn(hooked{f.transport, func(_ context.Context, call, group string) error {
			f.Errorf("%s was called for %s", call, group)
			return nil
		}})
		r.Handle("good", placed, succeed)
		r.Handle("x.dead", placed, succeed)
		r.Handle("a", "order..placed", succeed, router.Also("ord*"))
		r.Handle("b", placed, nil)
		r.Handle("c", placed, succeed, router.Concurrency(0))
		r.Handle("d", placed, succeed, router.Concurrency(50_001))
		r.Handle("e", placed, succeed, router.Use(nil))
		r.Handle("f", placed, succeed, router.Use(func(bus.Handler) bus.Handler { return nil }))
		r.Handle("good", "refund.*", succeed)
		r.Declare("g", "")

		err := r.Run(f.Context())
		for _, mistake := range []string{
			`invalid group "x.dead"`,
			`group "a": invalid pattern "order..placed"`,
			`group "a": invalid pattern "ord*"`,
			`group "b": the handler is nil`,
			`group "c": concurrency is 0`,
			`group "d": concurrency is 50001`,
			`group "e": a middleware is nil`,
			`group "f": a middleware returned a nil handler`,
			`group "good" has two handlers`,
			`group "g": invalid pattern ""`,
		} {
			assert.ErrorContains(f, err, mistake)
		}
		assert.False(f, isRunning(r))
		assert.Contains(f, f.log.String(), "the router stopped")
	})
}

func TestARouterNeedsATransportAndARoute(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		assert.ErrorContains(f, f.routerOn(nil).Run(f.Context()), "no transport")
		assert.ErrorContains(f, f.newRouter().Run(f.Context()), "no routes")
	})
}

func TestARunningRouterCannotBeRewiredOrRunAgain(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter()
		r.Handle(billing, placed, succeed)
		f.start(r)

		assert.Panics(f, func() { r.Handle("email", placed, succeed) })
		assert.Panics(f, func() { r.Declare("email", placed) })
		assert.Panics(f, func() { r.Use() })
		assert.ErrorContains(f, r.Run(f.Context()), "only once")
	})
}

func TestAStartThatFailsHandlesNothingAndLeavesNoConsumer(t *testing.T) {
	errRefused := errors.New("refused")
	for refused, want := range map[string][]string{
		"Declare email": {"Declare billing"},
		"Consume email": {"Declare billing", "Consume billing", "Close billing"},
	} {
		inVirtualTime(t, func(f *fixture) {
			require.NoError(f, f.transport.Declare(f.Context(), bus.Group{Name: billing, Patterns: []string{placed}}))
			f.publish(placed, 1)
			var calls record[string]
			r := f.routerOn(hooked{f.transport, func(_ context.Context, call, group string) error {
				if call+" "+group == refused {
					return errRefused
				}
				if group == billing {
					calls.add(call + " " + group)
				}
				return nil
			}})
			r.Handle(billing, placed, succeed)
			r.Handle("email", placed, succeed)

			assert.ErrorIs(f, r.Run(f.Context()), errRefused)
			assert.False(f, isRunning(r))
			assert.Equal(f, want, calls.all())
			assert.Len(f, f.waiting(), 1)
		})
	}
}

func TestMiddlewareRunsRoutersFirstAndInTheOrderGiven(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var trace record[string]
		named := func(name string) bus.Middleware {
			return func(next bus.Handler) bus.Handler {
				return func(ctx context.Context, msg *bus.Message) error {
					trace.add(name)
					return next(ctx, msg)
				}
			}
		}
		r := f.newRouter()
		r.Use(named("first"), named("second"))
		r.Handle(billing, placed, succeed, router.Use(named("route 1"), named("route 2")), router.Use(named("route 3")))
		r.Handle("email", "user.joined", succeed)
		r.Use(named("added later"))
		f.start(r)

		f.publish(placed, 1)
		f.publish("user.joined", 1)
		assert.Equal(f, []string{
			"first", "second", "added later", "route 1", "route 2", "route 3",
			"first", "second", "added later",
		}, trace.all())
	})
}

func TestTheChainIsComposedOnce(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		composed := 0
		f.serve(succeed, router.Use(func(next bus.Handler) bus.Handler {
			composed++
			return next
		}))
		f.publish(placed, 3)
		assert.Equal(f, 1, composed)
	})
}

func TestADeclaredGroupCollectsMessagesAndIsNotConsumed(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		r := f.newRouter()
		r.Declare(billing, placed, router.Also("refund.*"))
		result := f.run(f.Context(), r)
		f.publish(placed, 1)
		f.publish("refund.issued", 1)

		assert.True(f, isRunning(r))
		assert.Empty(f, result, "Run returned before its context ended")
		assert.Len(f, f.waiting(), 2)
	})
}

func TestAlsoGivesOneHandlerSeveralPatterns(t *testing.T) {
	inVirtualTime(t, func(f *fixture) {
		var topics record[string]
		f.serve(func(ctx context.Context, _ *bus.Message) error {
			topics.add(bus.InfoFrom(ctx).Topic)
			return nil
		}, router.Also("order.*", "refund.#"))

		sent := []string{placed, "order.cancelled", "refund"}
		for _, topic := range sent {
			f.publish(topic, 1)
		}
		assert.Equal(f, sent, topics.all())
	})
}
