package sqlqueue

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/memo"
)

// temporaryLife is how long an instance's own queue outlasts a process that did not close.
const temporaryLife = 5 * time.Minute

// PrivatePrefix starts the topics that no wildcard matches, so that an outbox or a
// wrapped Pub/Sub can share a database with groups that take everything.
const PrivatePrefix = "reprise-private."

// A target is a queue that messages can be routed to.
type target struct {
	queue, group string
	ordered      bool
}

// routes is one version of the routing table.
type routes struct {
	version  int64
	targets  []target // once for each pattern, by queue
	patterns []string

	mu      sync.Mutex
	byTopic memo.Topics[[]target]
}

// currentRoutes returns a table that has every group declared before the call.
func (t *Transport) currentRoutes(ctx context.Context, conn Conn) (*routes, error) {
	var version int64
	if err := conn.Query(ctx, routesVersion, into(&version)); err != nil {
		return nil, err
	}
	if known := t.routes.Load(); known != nil && known.version == version {
		return known, nil
	}
	r := &routes{version: version}
	err := conn.Query(ctx, t.sql.routes, func(row Row) error {
		var to target
		var pattern string
		err := row.Scan(&to.queue, &pattern, &to.group, &to.ordered)
		r.targets, r.patterns = append(r.targets, to), append(r.patterns, pattern)
		return err
	})
	if err == nil {
		t.routes.Store(r)
	}
	return r, err
}

// changeRoutes gives the table a new version. That is random, because the next in a count
// could already be known from a transaction that was rolled back.
func (t *Transport) changeRoutes(ctx context.Context, conn Conn) error {
	return conn.Query(ctx, t.sql.changeRoutes, nil, rand.Int64())
}

// match returns the queues that take a topic.
func (r *routes) match(topic string) []target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byTopic.Get(topic, func() (matched []target) {
		for i, pattern := range r.patterns {
			if pattern == topic || bus.Match(pattern, topic) && !strings.HasPrefix(topic, PrivatePrefix) {
				matched = append(matched, r.targets[i])
			}
		}
		if !slices.ContainsFunc(matched, func(to target) bool { return to.group != watchers }) {
			return nil
		}
		return slices.Compact(matched)
	})
}

// queuesOf returns a group's queue, or each instance's if it is temporary.
func (r *routes) queuesOf(group string) []target {
	return slices.Compact(slices.DeleteFunc(slices.Clone(r.targets), func(to target) bool { return to.group != group }))
}

// fanOut appends a record for each target.
func fanOut(records []Record, r Record, targets []target) []Record {
	for _, to := range targets {
		records = append(records, r.into(to))
	}
	return records
}

// Declare implements [bus.Transport].
func (t *Transport) Declare(ctx context.Context, group bus.Group) error {
	if err := group.Check(); err != nil {
		return err
	}
	return t.declare(ctx, group)
}

func (t *Transport) declare(ctx context.Context, group bus.Group) error {
	queue := t.queueOf(group)
	err := t.write(ctx, func(ctx context.Context, conn Conn) error {
		var ordered bool
		if err := conn.Query(ctx, t.sql.addGroup, nil, group.Name, group.Ordered); err != nil {
			return err
		}
		if err := conn.Query(ctx, t.sql.group, into(&ordered), group.Name); err != nil {
			return err
		}
		if ordered != group.Ordered {
			return bus.ErrOrderingChanged
		}
		changed := false
		for _, pattern := range slices.Sorted(slices.Values(group.Patterns)) {
			added, err := column[string](ctx, conn, t.sql.addRoute, queue, pattern, group.Name, group.Temporary, temporaryLife.Microseconds())
			if err != nil {
				return err
			}
			changed = changed || len(added) > 0
		}
		if !changed {
			return nil
		}
		return t.changeRoutes(ctx, conn)
	})
	if err != nil {
		return fmt.Errorf("group %q: %w", group.Name, err)
	}
	if group.Temporary {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.temporary[queue] = group
	}
	return nil
}

func (t *Transport) queueOf(group bus.Group) string {
	if group.Temporary {
		return group.Name + "#" + t.instance
	}
	return group.Name
}

// deleteQueues deletes temporary queues with their messages.
func (t *Transport) deleteQueues(ctx context.Context, queues []string) error {
	if len(queues) == 0 {
		return nil
	}
	return t.db.Write(ctx, func(conn Conn) error {
		if err := conn.Query(ctx, t.sql.deleteRoutes, nil, queues); err != nil {
			return err
		}
		if err := conn.Query(ctx, t.sql.deleteQueues, nil, queues); err != nil {
			return err
		}
		return t.changeRoutes(ctx, conn)
	})
}
