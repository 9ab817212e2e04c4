package health_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/health"
	"github.com/reprisebus/reprise/transports/memory"
)

var quiet = slog.New(slog.DiscardHandler)

// pinged is a transport whose Ping the test decides.
type pinged struct {
	bus.Transport
	ping func(context.Context) error
}

func (p pinged) Ping(ctx context.Context) error { return p.ping(ctx) }

func newRouter(t *testing.T, ping func(context.Context) error) *router.Router {
	transport := memory.New()
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
	r := router.New(pinged{transport, ping})
	r.Handle("billing", "order", func(context.Context, *bus.Message) error { return nil })
	return r
}

func start(t *testing.T, r *router.Router) (stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- r.Run(ctx) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	<-r.Running()
	return stop
}

func probe(h http.Handler) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	return response
}

func TestReadyOnlyWhileTheRouterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := health.Handler{Router: newRouter(t, func(context.Context) error { return nil }), Logger: quiet}
		assert.Equal(t, http.StatusServiceUnavailable, probe(h).Code)
		stop := start(t, h.Router)
		assert.Equal(t, http.StatusOK, probe(h).Code)
		assert.Equal(t, "no-store", probe(h).Header().Get("Cache-Control"))
		stop()
		assert.Equal(t, http.StatusServiceUnavailable, probe(h).Code)
	})
}

func TestReasonIsLoggedAndNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		r := newRouter(t, func(context.Context) error { return errors.New("login refused for billing") })
		start(t, r)
		response := probe(health.Handler{Router: r, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		assert.Equal(t, http.StatusServiceUnavailable, response.Code)
		assert.Equal(t, "not ready\n", response.Body.String())
		assert.Contains(t, log.String(), "login refused for billing")
	})
}

func TestSilentTransportIsNotReadyAfterTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRouter(t, func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		start(t, r)
		for timeout, want := range map[time.Duration]time.Duration{0: 800 * time.Millisecond, time.Minute: time.Minute} {
			began := time.Now()
			assert.Equal(t, http.StatusServiceUnavailable, probe(health.Handler{Router: r, Timeout: timeout, Logger: quiet}).Code)
			assert.Equal(t, want, time.Since(began))
		}
	})
}
