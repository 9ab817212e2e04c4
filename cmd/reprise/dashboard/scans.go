package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

const (
	scansKept   = 8
	scanBytes   = 4 << 20 // of whole letters, so that opening one needs no second listing
	listTimeout = 15 * time.Minute
)

// scans keeps the latest readings of dead letters, oldest first, for all viewers.
type scans struct {
	mu   sync.Mutex
	kept []*scan
}

// A scan is one reading of a selection. It can be looked at while it runs.
type scan struct {
	group, key string

	mu      sync.Mutex
	summary ops.Summary
	total   int
	letters map[letterKey]letterView
	bytes   int
	ended   time.Time
	err     error
}

// A letterKey has the time because IDs need not be unique.
type letterKey struct {
	id     string
	deadAt int64
}

type scanReply struct {
	State  string      `json:"state"` // none, running or done
	Total  int         `json:"total"`
	Causes []ops.Cause `json:"causes"`
	Ended  time.Time   `json:"ended,omitzero"`
	Error  string      `json:"error,omitempty"`
}

func keyOf(s ops.Selection) string {
	return fmt.Sprintf("%q %q %q %q %q %s %d", s.Group, s.IDs, s.Topic, s.Error, s.Cause, s.DeadAt, s.Limit)
}

// causes answers with what is known so far, and never reads a letter.
func (d *dashboard) causes(w http.ResponseWriter, _ *http.Request, s ops.Selection) {
	known, key := scanReply{State: "none", Causes: []ops.Cause{}}, keyOf(s)
	for _, kept := range d.scans.of(s.Group) {
		if kept.key == key {
			known = kept.report()
		}
	}
	reply(w, http.StatusOK, known)
}

// scan reads the selection to its end, unless another request is already doing so.
func (d *dashboard) scan(w http.ResponseWriter, _ *http.Request, s ops.Selection) {
	sc, ours := d.scans.begin(s)
	if ours {
		ctx, cancel := context.WithTimeout(d.life, listTimeout)
		defer cancel()
		var failure error
		for letter, err := range ops.List(ctx, d.transport, s) {
			if failure = err; err != nil {
				break
			}
			sc.add(letter)
		}
		sc.end(failure)
		d.monitor.expire()
	}
	reply(w, http.StatusOK, sc.report())
}

func (c *scans) begin(s ops.Selection) (sc *scan, ours bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := keyOf(s)
	if i := slices.IndexFunc(c.kept, func(sc *scan) bool { return sc.key == key }); i >= 0 {
		if c.kept[i].running() {
			return c.kept[i], false
		}
		c.kept = slices.Delete(c.kept, i, i+1)
	}
	for len(c.kept) >= scansKept {
		i := slices.IndexFunc(c.kept, func(sc *scan) bool { return !sc.running() })
		if i < 0 {
			return &scan{ended: time.Now(), err: fmt.Errorf("%d listings are running; try again when one has finished", scansKept)}, false
		}
		c.kept = slices.Delete(c.kept, i, i+1)
	}
	sc = &scan{group: s.Group, key: key, letters: map[letterKey]letterView{}}
	c.kept = append(c.kept, sc)
	return sc, true
}

func (c *scans) of(group string) []*scan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.kept), func(sc *scan) bool { return sc.group != group })
}

func (c *scans) forget(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = slices.DeleteFunc(c.kept, func(sc *scan) bool { return sc.group == group })
}

func (sc *scan) add(letter bus.DeadLetter) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.total++
	if cause := sc.summary.Add(letter); cause.Count == len(cause.Samples) && sc.bytes < scanBytes {
		view := viewOf(letter)
		sc.letters[letterKey{view.ID, view.DeadAt.UnixNano()}] = view
		sc.bytes += view.size()
	}
}

func (sc *scan) end(err error) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.ended, sc.err = time.Now(), err
}

func (sc *scan) running() bool {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	return sc.ended.IsZero()
}

func (sc *scan) letter(key letterKey) (letterView, bool) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	view, ok := sc.letters[key]
	return view, ok
}

func (sc *scan) report() scanReply {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	state := "done"
	if sc.ended.IsZero() {
		state = "running"
	}
	return scanReply{state, sc.total, sc.summary.Causes(), sc.ended, textOf(sc.err)}
}
