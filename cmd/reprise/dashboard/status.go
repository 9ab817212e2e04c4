package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	statusEvery   = time.Second // however many viewers there are
	statusTimeout = 10 * time.Second
	chartSpan     = 5 * time.Minute
)

// A monitor shares the latest status, and the charts' points, between viewers.
type monitor struct {
	mu     sync.Mutex // held while asking, so that the others wait for the same answer
	asked  time.Time
	latest bus.Status
	err    error
	points []point
}

// A point is each group's ready messages and dead letters at one moment.
type point struct {
	At     int64             `json:"at"` // Unix milliseconds
	Groups map[string][2]int `json:"groups"`
}

type statusReply struct {
	Status   bus.Status `json:"status"` // the last good one, if there is an error
	Points   []point    `json:"points"`
	Error    string     `json:"error,omitempty"`
	ReadOnly bool       `json:"read_only"`
}

func (d *dashboard) status(w http.ResponseWriter, r *http.Request) {
	since, _ := strconv.ParseInt(r.URL.Query().Get("since"), 10, 64) // Without it, every point is sent.
	reply(w, http.StatusOK, d.statusSince(since))
}

func (d *dashboard) statusSince(since int64) statusReply {
	m := &d.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.asked) >= statusEvery {
		status, err := d.inspect()
		d.keepCounts(&status)
		m.record(status, err)
	}
	points := slices.DeleteFunc(append([]point{}, m.points...), func(p point) bool { return p.At <= since })
	return statusReply{m.latest, points, textOf(m.err), !d.options.AllowChanges}
}

func (d *dashboard) inspect() (bus.Status, error) {
	inspector, ok := d.transport.(bus.Inspector)
	if !ok {
		status := bus.Status{Notes: []string{"This transport cannot count what it holds. Open a group to read its dead letters."}}
		for _, name := range d.options.Groups {
			status.Groups = append(status.Groups, bus.GroupStatus{Name: name})
		}
		return status, nil
	}
	ctx, cancel := context.WithTimeout(d.life, statusTimeout)
	defer cancel()
	return inspector.Status(ctx, d.options.Groups...)
}

// keepCounts keeps a scan from looking like a recovery: RabbitMQ does not count the
// letters that a listing holds.
func (d *dashboard) keepCounts(status *bus.Status) {
	points := d.monitor.points
	keep := func(group string, dead *int) {
		if len(points) > 0 && slices.ContainsFunc(d.scans.of(group), (*scan).running) {
			*dead = max(*dead, points[len(points)-1].Groups[group][1])
		}
	}
	keep(bus.Parked, &status.Parked)
	for i := range status.Groups {
		keep(status.Groups[i].Name, &status.Groups[i].Dead)
	}
}

func (m *monitor) record(status bus.Status, err error) {
	if m.asked, m.err = time.Now(), err; err != nil {
		return
	}
	now := point{m.asked.UnixMilli(), map[string][2]int{bus.Parked: {0, status.Parked}}}
	for _, g := range status.Groups {
		now.Groups[g.Name] = [2]int{g.Ready, g.Dead}
	}
	m.latest = status
	m.points = append(slices.DeleteFunc(m.points, func(p point) bool { return p.At < now.At-chartSpan.Milliseconds() }), now)
}

// expire has the next viewer ask afresh.
func (m *monitor) expire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.asked = time.Time{}
}
