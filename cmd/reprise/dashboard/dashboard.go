// Package dashboard is a web page that shows what a transport holds and what is failing,
// and replays, deletes and exports dead letters. It loads nothing from outside.
//
// [New] returns it for mounting in a service, and [Serve] runs it alone.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

//go:embed page
var page embed.FS

// Options configure [New]. The zero value is read-only, and answers this machine alone.
type Options struct {
	// AllowChanges lets viewers replay and delete. They can read and export without it.
	AllowChanges bool
	// Hosts are the names, without ports, by which browsers reach the dashboard. Any other
	// Host header but localhost or a loopback address is refused, which stops DNS rebinding.
	Hosts []string
	// Token, if set, must come with every request: as a bearer token, or once as ?token=,
	// which sets a cookie. With Hosts and no Token, put the handler behind your own authentication.
	Token string
	// Groups are the groups to show. The default is all that the transport can find.
	Groups []string
}

// New returns the dashboard. Mount it under any prefix that ends in a slash, stripped or
// not. It starts no goroutine, and uses t only while it has a request.
func New(t bus.Transport, opts Options) http.Handler {
	return newDashboard(context.Background(), t, opts)
}

type dashboard struct {
	transport bus.Transport
	options   Options
	// life bounds the work that goes on after its viewer has left: on RabbitMQ only a
	// finished listing keeps the letters' order.
	life       context.Context
	anyAddress bool // whether every IP address passes as a Host

	monitor monitor
	scans   scans
}

func newDashboard(life context.Context, t bus.Transport, opts Options) *dashboard {
	return &dashboard{transport: t, options: opts, life: life}
}

// ServeHTTP routes by the end of the path, since the prefix is the caller's.
func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	dir, name := path.Split(r.URL.Path)
	api := path.Base(dir) == "api" && name != "" && path.Ext(name) == "" // The prefix may end in api too.
	if !d.admit(w, r, api) {
		return
	}
	if !api {
		servePage(w, r, name)
		return
	}
	switch r.Method + " " + name {
	case "GET status":
		d.status(w, r)
	case "GET causes":
		d.letters(w, r, d.causes)
	case "POST scan":
		d.letters(w, r, d.scan)
	case "GET letter":
		d.letters(w, r, d.letter)
	case "GET export":
		d.letters(w, r, d.export)
	case "POST replay":
		d.letters(w, r, d.replay)
	case "POST delete":
		d.letters(w, r, d.delete)
	default:
		refuse(w, http.StatusNotFound, "there is no such operation")
	}
}

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8",
	".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

func servePage(w http.ResponseWriter, r *http.Request, name string) {
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && !strings.HasSuffix(asked, "/") {
		// The page's links are relative, so its address must end in a slash.
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	if name == "" {
		name = "index.html"
	}
	file, err := page.ReadFile("page/" + name)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		refuse(w, http.StatusNotFound, "there is no such page")
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(file)
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the viewer has left.
}

func refuse(w http.ResponseWriter, code int, why string) {
	reply(w, code, map[string]string{"error": why})
}

func codeOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, bus.ErrUnknownGroup):
		return http.StatusNotFound
	case errors.Is(err, bus.ErrInvalid), errors.Is(err, bus.ErrTooLarge), errors.Is(err, ops.ErrNoSelection):
		return http.StatusBadRequest
	case errors.Is(err, bus.ErrBusy), errors.Is(err, bus.ErrUnroutable), errors.Is(err, ops.ErrFailingAgain):
		return http.StatusConflict
	}
	return http.StatusBadGateway
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
