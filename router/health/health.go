// Package health answers readiness probes for a router.
package health

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/reprisebus/reprise/router"
)

const defaultTimeout = 800 * time.Millisecond

// A Handler answers 200 while [router.Router.Ready] returns nil, and 503
// otherwise. The reason may name hosts and users, so it goes to the log and
// never into the response.
//
// It is not for liveness probes: a restart does not cure a broker's outage.
type Handler struct {
	// Router is the router to ask. It is required.
	Router *router.Router
	// Timeout is how long the transport gets to answer before it counts as down.
	// The default is 800 ms, within the 1 s that Kubernetes allows a probe.
	Timeout time.Duration
	// Logger gets the reason for each 503. The default is [slog.Default].
	Logger *slog.Logger
}

// ServeHTTP implements [http.Handler].
func (h Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	ctx, cancel := context.WithTimeout(req.Context(), cmp.Or(max(h.Timeout, 0), defaultTimeout))
	defer cancel()

	w.Header().Set("Cache-Control", "no-store")
	if err := h.Router.Ready(ctx); err != nil {
		cmp.Or(h.Logger, slog.Default()).WarnContext(ctx, "reprise: not ready", "error", err)
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}
