package sqlqueue

import (
	"context"
	"maps"
	"slices"
	"time"
)

const upkeepInterval = time.Minute

// keepUp does the chores, at the start and then every minute.
func (t *Transport) keepUp(ctx context.Context) {
	for ctx.Err() == nil {
		t.insist(ctx, "renew temporary groups", t.renewTemporary)
		t.insist(ctx, "delete expired temporary groups", t.deleteExpired)
		t.insist(ctx, "record its consumers", t.takeAttendance)
		for more := true; more && ctx.Err() == nil; {
			t.insist(ctx, "expire the inbox", func(ctx context.Context) (err error) {
				more, err = t.expireInbox(ctx)
				return err
			})
		}
		newAlarm().sleep(ctx, upkeepInterval)
	}
}

func (t *Transport) renewTemporary(ctx context.Context) error {
	t.mu.Lock()
	groups := maps.Clone(t.temporary)
	t.mu.Unlock()
	if len(groups) == 0 {
		return nil
	}
	var renewed []string
	err := t.db.Write(ctx, func(conn Conn) (err error) {
		renewed, err = column[string](ctx, conn, t.sql.renewRoutes, slices.Collect(maps.Keys(groups)), temporaryLife.Microseconds())
		return err
	})
	for queue, group := range groups {
		if err == nil && !slices.Contains(renewed, queue) { // It expired during an outage.
			err = t.declare(ctx, group)
		}
	}
	return err
}

func (t *Transport) deleteExpired(ctx context.Context) error {
	var expired []string
	err := t.db.Read(ctx, func(conn Conn) (err error) {
		expired, err = column[string](ctx, conn, t.sql.expiredQueues)
		return err
	})
	if err != nil {
		return err
	}
	return t.deleteQueues(ctx, expired)
}

// expireInbox deletes one batch, so that it holds up no other writer for long.
func (t *Transport) expireInbox(ctx context.Context) (more bool, err error) {
	const batch = 2000
	err = t.db.Write(ctx, func(conn Conn) error {
		expired, err := column[int64](ctx, conn, t.sql.expireInbox, batch)
		more = len(expired) == batch
		return err
	})
	return more, err
}

// attend records a consumer, for Status to count. The record lapses if the process dies.
func (c *consumer) attend(ctx context.Context, conn Conn) error {
	return conn.Query(ctx, c.transport.sql.attend, nil, c.id, c.group.Name, (2 * upkeepInterval).Microseconds())
}

func (t *Transport) takeAttendance(ctx context.Context) error {
	return t.db.Write(ctx, func(conn Conn) error {
		t.mu.Lock()
		present := slices.Collect(maps.Keys(t.present))
		t.mu.Unlock()
		for _, c := range present {
			if err := c.attend(ctx, conn); err != nil {
				return err
			}
		}
		return conn.Query(ctx, t.sql.expireConsumers, nil)
	})
}

// setPresent also removes the record of a consumer that has left, if the database is there.
func (c *consumer) setPresent(present bool) {
	t := c.transport
	t.mu.Lock()
	if t.present[c] = true; !present {
		delete(t.present, c)
	}
	t.mu.Unlock()
	if !present {
		ctx, cancel := context.WithTimeout(c.life, time.Second)
		defer cancel()
		_ = t.db.Write(ctx, func(conn Conn) error { return conn.Query(ctx, t.sql.leave, nil, c.id) })
	}
}
