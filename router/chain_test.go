package router_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

// pullOne passes one message through a route, and returns how many dead letters that made.
func pullOne(t *testing.T, handler bus.Handler, middleware ...bus.Middleware) (letters int) {
	transport := memory.New()
	defer transport.Close(t.Context())
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: billing, Patterns: []string{placed}}))
	require.NoError(t, transport.Publish(t.Context(), placed, bus.NewMessage(nil)))
	r := router.New(transport, router.Logger(slog.New(slog.DiscardHandler)))
	r.Use(middleware...)
	r.Handle(billing, placed, handler)
	_, err := r.Pull(t.Context(), 1)
	require.NoError(t, err)
	for _, err := range transport.DeadLetters(t.Context(), billing) {
		require.NoError(t, err)
		letters++
	}
	return letters
}

func TestMiddlewareWithAPlaceIsMovedThere(t *testing.T) {
	var entered []string
	named := func(name string) bus.Middleware {
		return func(next bus.Handler) bus.Handler {
			return func(ctx context.Context, msg *bus.Message) error {
				entered = append(entered, name)
				return next(ctx, msg)
			}
		}
	}
	at := func(place bus.Place, name string) bus.Middleware {
		return func(next bus.Handler) bus.Handler { return place.Wrap(named(name), next) }
	}
	nested := func(next bus.Handler) bus.Handler { return named("d")(at(bus.Outermost, "e")(next)) }

	assert.Zero(t, pullOne(t, func(context.Context, *bus.Message) error { return nil },
		at(bus.Innermost, "f"), named("c"), at(bus.Outermost, "a"), at(bus.Innermost, "g"), nested, at(bus.Outermost, "b")))
	assert.Equal(t, []string{"a", "b", "c", "d", "e", "f", "g"}, entered)
}

func TestAHandlersOwnErrShutdownIsAnOrdinaryFailure(t *testing.T) {
	for _, failure := range []error{bus.ErrShutdown, errors.Join(assert.AnError, bus.ErrShutdown)} {
		assert.Equal(t, 1, pullOne(t, func(context.Context, *bus.Message) error { return failure }))
	}
}
