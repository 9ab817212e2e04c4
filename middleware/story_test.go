package middleware_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

var errDeclined = errors.New("card declined")

// A story is what became of one message.
type story struct {
	calls    []time.Duration // when the handler was called, from the publish
	attempts []int           // of each call
	cause    string          // of the dead letter, if there is one
}

// follow publishes one message to a handler inside the given middleware, and
// shuts the router down after a virtual year.
func follow(t *testing.T, handler bus.Handler, chain ...bus.Middleware) (s story) {
	synctest.Test(t, func(t *testing.T) {
		transport, start := memory.New(), time.Now()
		defer transport.Close(t.Context())
		require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"order.*"}}))
		require.NoError(t, transport.Publish(t.Context(), "order.placed", bus.NewMessage([]byte("order 42"))))

		r := router.New(transport, router.Logger(slog.New(slog.DiscardHandler)))
		r.Use(chain...)
		r.Handle("billing", "order.*", func(ctx context.Context, msg *bus.Message) error {
			s.calls = append(s.calls, time.Since(start))
			s.attempts = append(s.attempts, bus.InfoFrom(ctx).Attempt)
			return handler(ctx, msg)
		}, router.Concurrency(1))
		ctx, cancel := context.WithTimeout(t.Context(), 365*24*time.Hour)
		defer cancel()
		require.NoError(t, r.Run(ctx))

		for letter, err := range transport.DeadLetters(t.Context(), "billing") {
			require.NoError(t, err)
			s.cause = letter.Error
		}
	})
	return s
}

// returning gives a handler that returns each result in turn, and then the last for ever.
func returning(results ...error) bus.Handler {
	return func(context.Context, *bus.Message) error {
		result := results[0]
		if len(results) > 1 {
			results = results[1:]
		}
		return result
	}
}

func hang(ctx context.Context, _ *bus.Message) error {
	<-ctx.Done()
	return ctx.Err()
}
