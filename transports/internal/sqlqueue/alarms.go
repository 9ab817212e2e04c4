package sqlqueue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// alarms wakes whoever reads a queue in this process when it may have work.
type alarms struct {
	mu      sync.Mutex
	byQueue map[string][]*alarm
}

// An alarm is one reader's.
type alarm struct{ rung chan struct{} }

func (a *alarm) ring() { tasks.Poke(a.rung) }

// sleep returns when the alarm rings, when d has passed unless it is zero, or when ctx ends.
func (a *alarm) sleep(ctx context.Context, d time.Duration) {
	var due <-chan time.Time
	if d != 0 {
		due = time.After(d)
	}
	select {
	case <-a.rung:
	case <-due:
	case <-ctx.Done():
	}
}

func newAlarm() *alarm { return &alarm{make(chan struct{}, 1)} }

// set returns an alarm for a queue, and a function that removes it.
func (as *alarms) set(queue string) (a *alarm, remove func()) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a = newAlarm()
	as.byQueue[queue] = append(as.byQueue[queue], a)
	return a, func() {
		as.mu.Lock()
		defer as.mu.Unlock()
		if as.byQueue[queue] = slices.DeleteFunc(as.byQueue[queue], func(other *alarm) bool { return other == a }); len(as.byQueue[queue]) == 0 {
			delete(as.byQueue, queue)
		}
	}
}

func (as *alarms) ring(queue string) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for _, a := range as.byQueue[queue] {
		a.ring()
	}
}

// announce rings for the queues of committed records.
func (as *alarms) announce(records []Record) {
	for i := range records {
		if i == 0 || records[i].Queue != records[i-1].Queue {
			as.ring(records[i].Queue)
		}
	}
}

func (as *alarms) queues() []string {
	as.mu.Lock()
	defer as.mu.Unlock()
	return slices.Collect(maps.Keys(as.byQueue))
}

// poll finds, with one statement for all queues, the work that nobody announced:
// leases that lapsed, and messages whose notification was lost or never sent.
func (t *Transport) poll(ctx context.Context) {
	for interval := t.dialect.Poll; ctx.Err() == nil; {
		newAlarm().sleep(ctx, interval)
		began := time.Now()
		_ = t.attempt(ctx, func(ctx context.Context) error { // Those who need the database report an outage.
			return t.db.Read(ctx, func(conn Conn) error {
				queues, err := column[string](ctx, conn, t.sql.dueSoon, t.alarms.queues(), interval.Microseconds())
				for _, queue := range queues {
					t.alarms.ring(queue)
				}
				return err
			})
		})
		// With very many groups, look less often rather than spend over 1% of a core.
		interval = max(t.dialect.Poll, min(100*time.Since(began), time.Second))
	}
}

// untilDue sets wait, by the end of the transaction, to how long a reader that has
// emptied a queue may sleep. Zero is for as long as it likes.
func (t *Transport) untilDue(ctx context.Context, conn Conn, queue string, wait *time.Duration) error {
	// One that fell due a moment ago was missed by the claim, or is in another's.
	const moment = 20 * time.Millisecond
	*wait = 0
	return conn.Send(ctx, t.sql.nextDue, func(row Row) error {
		var micros int64
		err := row.Scan(&micros)
		*wait = max(time.Duration(micros)*time.Microsecond, time.Millisecond)
		return err
	}, queue, moment.Microseconds())
}
