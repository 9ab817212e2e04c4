package middleware_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

// A service is billing, running on many messages in virtual time.
type service struct {
	*testing.T
	transport *memory.Transport
	start     time.Time

	mu    sync.Mutex
	calls []call
}

type call struct {
	id      string
	attempt int
	at      time.Duration
}

func inService(t *testing.T, test func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, transport: memory.New(), start: time.Now()}
		defer s.transport.Close(t.Context())
		require.NoError(t, s.transport.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"order.*"}}))
		test(s)
	})
}

func (s *service) publish(ids ...string) {
	for _, id := range ids {
		require.NoError(s, s.transport.Publish(s.Context(), "order.placed", &bus.Message{UUID: id}))
	}
}

func numbers(n int) (ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

// runFor runs the handler inside the middleware, and returns its calls.
func (s *service) runFor(d time.Duration, concurrency int, handler bus.Handler, chain ...bus.Middleware) []call {
	r := router.New(s.transport, router.Logger(slog.New(slog.DiscardHandler)))
	r.Use(chain...)
	r.Handle("billing", "order.*", func(ctx context.Context, msg *bus.Message) error {
		s.mu.Lock()
		s.calls = append(s.calls, call{msg.UUID, bus.InfoFrom(ctx).Attempt, time.Since(s.start)})
		s.mu.Unlock()
		return handler(ctx, msg)
	}, router.Concurrency(concurrency))
	ctx, cancel := context.WithTimeout(s.Context(), d)
	defer cancel()
	require.NoError(s, r.Run(ctx))
	return s.calls
}

func (s *service) expectDeadLetters(want int) {
	s.Helper()
	n, err := s.transport.DeleteDeadLetters(s.Context(), "billing", bus.All())
	require.NoError(s, err)
	assert.Equal(s, want, n, "dead letters")
}

func succeed(context.Context, *bus.Message) error { return nil }
