package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/census"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// watchers is the temporary group of those who watch. It does not count as taking a message.
const watchers = "(watchers)"

var _ bus.Admin = (*Transport)(nil)

// A tally counts one queue's rows.
type tally struct {
	queue                        string
	ready, leased, delayed, held int // held ones are dead, parked, or behind their key
	oldestReady                  time.Duration
}

func (t *Transport) takeCensus(ctx context.Context, conn Conn) (queues []tally, groups census.Groups, err error) {
	groups = census.Groups{}
	err = conn.Query(ctx, t.sql.groups, func(row Row) error {
		var name, pattern string
		var consumers int
		err := row.Scan(&name, &pattern, &consumers)
		if g := groups.Of(name); pattern != "" {
			g.Patterns = append(g.Patterns, pattern)
		}
		groups.Of(name).Consumers = consumers
		return err
	})
	delete(groups, watchers)
	return queues, groups, cmp.Or(err, conn.Query(ctx, t.sql.census, func(row Row) error {
		var c tally
		var waited int64
		err := row.Scan(&c.queue, &c.ready, &c.leased, &c.delayed, &c.held, &waited)
		c.delayed -= c.leased
		c.oldestReady = time.Duration(max(waited, 0)) * time.Microsecond
		queues = append(queues, c)
		return err
	}))
}

// groupOfQueue returns the group that a queue belongs to, and whether it holds dead letters.
func groupOfQueue(queue string) (group string, dead bool) {
	group, _, _ = strings.Cut(queue, "#")
	return strings.CutSuffix(group, ".dead")
}

// Status implements [bus.Inspector].
func (t *Transport) Status(ctx context.Context, names ...string) (status bus.Status, err error) {
	err = t.read(ctx, func(ctx context.Context, conn Conn) (err error) {
		status, _, err = t.status(ctx, conn, names)
		return err
	})
	return status, err
}

func (t *Transport) status(ctx context.Context, conn Conn, names []string) (status bus.Status, queues []tally, err error) {
	queues, groups, err := t.takeCensus(ctx, conn)
	if err != nil {
		return status, nil, err
	}
	status.Delayed = []bus.Delayed{{Name: "scheduled"}}
	for _, c := range queues {
		switch name, dead := groupOfQueue(c.queue); {
		case c.queue == scheduledQueue:
			status.Delayed[0].Count = c.ready + c.delayed
		case c.queue == bus.Parked:
			status.Parked = c.held
		case groups[name] == nil:
		case dead:
			groups[name].Dead = c.held
		default:
			if groups[name].Ready += c.ready + c.held; c.delayed > 0 {
				status.Delayed = append(status.Delayed, bus.Delayed{Name: "retries of " + name, Count: c.delayed})
			}
		}
	}
	status.Groups, err = groups.Named(names)
	return status, queues, err
}

// MaxPayload implements [bus.Admin].
func (t *Transport) MaxPayload() int { return MaxPayload }

// Retire implements [bus.Admin].
func (t *Transport) Retire(ctx context.Context, group string, patterns ...string) error {
	return t.write(ctx, func(ctx context.Context, conn Conn) error {
		status, queues, err := t.status(ctx, conn, []string{group})
		if err != nil {
			return err
		}
		g := status.Groups[0]
		for _, c := range queues {
			if name, _ := groupOfQueue(c.queue); name == group && len(patterns) == 0 {
				g.Ready += c.leased + c.delayed
			}
		}
		if err := g.CheckRetire(patterns); err != nil {
			return err
		}
		if len(patterns) == 0 {
			patterns, err = g.Patterns, conn.Query(ctx, t.sql.deleteGroup, nil, group)
		}
		return cmp.Or(err, conn.Query(ctx, t.sql.deletePatterns, nil, group, patterns), t.changeRoutes(ctx, conn))
	})
}

// Watch implements [bus.Admin]. A transport has one watch at a time.
func (t *Transport) Watch(ctx context.Context, w bus.Watch) (err error) {
	group := bus.Group{Name: watchers, Patterns: []string{w.Pattern}, Temporary: true}
	if err := bus.CheckPattern(w.Pattern); err != nil {
		return err
	}
	if t.watching.Swap(true) {
		return fmt.Errorf("%s: %w: this transport is watching already; open another", t.dialect.Name, bus.ErrInUse)
	}
	defer t.watching.Store(false)
	c, err := t.consume(ctx, group, bus.ConsumeOptions{Concurrency: 1})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tasks.CloseTime)
		defer cancel()
		t.mu.Lock()
		delete(t.temporary, c.queue)
		t.mu.Unlock()
		err = cmp.Or(err, c.Close(ctx), t.deleteQueues(ctx, []string{c.queue}))
	}()
	if w.Started != nil {
		w.Started()
	}
	for ctx.Err() == nil {
		d, err := c.Next(ctx)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		d.Ack()
		w.Each(d.Info().Topic, d.Message())
	}
	return nil
}

// Diagnose implements [bus.Admin].
func (t *Transport) Diagnose(ctx context.Context, _ ...string) (findings []bus.Finding, err error) {
	var version string
	var queues []tally
	err = t.read(ctx, func(ctx context.Context, conn Conn) (err error) {
		findings = nil
		for _, check := range t.dialect.Checks {
			found, err := column[string](ctx, conn, check.Statement)
			if err != nil {
				return err
			}
			for _, text := range found {
				findings = append(findings, bus.Finding{Severity: check.Severity, Text: text, Fix: check.Fix})
			}
		}
		if queues, _, err = t.takeCensus(ctx, conn); err != nil {
			return err
		}
		return conn.Query(ctx, t.dialect.Version, into(&version))
	})
	if err != nil {
		return nil, err
	}
	findings = append([]bus.Finding{{
		Severity: bus.Healthy, Text: fmt.Sprintf("%s, with schema version %d, and this login may write to it", version, len(t.dialect.Migrations)),
	}}, findings...)
	for _, c := range queues {
		if c.queue == scheduledQueue && c.oldestReady > time.Minute {
			findings = append(findings, bus.Finding{
				Severity: bus.Warning, Text: fmt.Sprintf("%d scheduled messages are overdue, by up to %v", c.ready, c.oldestReady.Round(time.Second)),
				Fix: "keep a process with an open transport running; only those route scheduled messages",
			})
		}
	}
	return findings, nil
}
