package dashboard

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

// letters runs an operation on the dead letters that the query selects.
func (d *dashboard) letters(w http.ResponseWriter, r *http.Request, operation func(http.ResponseWriter, *http.Request, ops.Selection)) {
	q := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(q.Get("limit"), "0"))
	deadAt, badTime := time.Parse(time.RFC3339Nano, cmp.Or(q.Get("dead_at"), "0001-01-01T00:00:00Z"))
	s := ops.Selection{
		Group: q.Get("group"), IDs: q["id"], Topic: q.Get("topic"), Error: q.Get("error"), Cause: q.Get("cause"),
		DeadAt: deadAt, All: q.Get("all") == "true", Limit: limit,
	}
	switch shown := d.options.Groups; {
	case err != nil || limit < 0:
		refuse(w, http.StatusBadRequest, "the limit must be a whole number, and not negative")
	case badTime != nil:
		refuse(w, http.StatusBadRequest, "dead_at must be a time in the form of RFC 3339")
	case len(shown) > 0 && s.Group != bus.Parked && !slices.Contains(shown, s.Group):
		refuse(w, http.StatusNotFound, "this dashboard does not show that group")
	default:
		operation(w, r, s)
	}
}

// A changeReply has the count also beside an error.
type changeReply struct {
	Count int    `json:"count"`
	Error string `json:"error,omitempty"`
}

// replay stops when its viewer leaves, which is how the page's Stop works.
func (d *dashboard) replay(w http.ResponseWriter, r *http.Request, s ops.Selection) {
	rate, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("rate"), "0"), 10, 31)
	if err != nil {
		refuse(w, http.StatusBadRequest, "the rate must be a whole number of messages a second")
		return
	}
	d.change(w, s, func() (int, error) {
		return ops.Replay(r.Context(), d.transport, s, ops.ReplayOptions{Rate: float64(rate)})
	})
}

func (d *dashboard) delete(w http.ResponseWriter, r *http.Request, s ops.Selection) {
	d.change(w, s, func() (int, error) { return ops.Delete(r.Context(), d.transport, s) })
}

func (d *dashboard) change(w http.ResponseWriter, s ops.Selection, do func() (int, error)) {
	if !d.options.AllowChanges {
		refuse(w, http.StatusForbidden, "this dashboard is read-only")
		return
	}
	n, err := do()
	d.scans.forget(s.Group)
	d.monitor.expire()
	reply(w, codeOf(err), changeReply{n, textOf(err)})
}

func (d *dashboard) export(w http.ResponseWriter, _ *http.Request, s ops.Selection) {
	ctx, cancel := context.WithTimeout(d.life, listTimeout)
	defer cancel()
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": strings.Trim(s.Group, "()") + ".jsonl"}))
	out := &download{to: w}
	switch _, err := ops.Export(ctx, d.transport, s, out); {
	case err != nil && out.begun, out.left:
		panic(http.ErrAbortHandler) // The browser must not take a part for the whole.
	case err != nil:
		w.Header().Del("Content-Disposition")
		refuse(w, codeOf(err), err.Error())
	}
}

// A download discards the rest once its viewer has left or stalled, so that the listing
// finishes and the group's other operations get their turn.
type download struct {
	to          http.ResponseWriter
	begun, left bool
}

const stallTimeout = 20 * time.Second

func (d *download) Write(p []byte) (int, error) {
	if d.begun = true; !d.left {
		_ = http.NewResponseController(d.to).SetWriteDeadline(time.Now().Add(stallTimeout)) // Not every writer has one.
		_, err := d.to.Write(p)
		d.left = err != nil
	}
	return len(p), nil
}
