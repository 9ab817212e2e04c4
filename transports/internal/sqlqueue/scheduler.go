package sqlqueue

import (
	"context"
	"time"
)

// releaseScheduled routes scheduled messages as they fall due. Every open
// transport does it, whether or not it consumes.
func (t *Transport) releaseScheduled(ctx context.Context) {
	alarm, remove := t.alarms.set(scheduledQueue)
	defer remove()
	for size := pageSize(nil); ctx.Err() == nil; {
		var due []*stored
		var routed []Record
		var wait time.Duration
		var more bool
		t.insist(ctx, "route scheduled messages", func(ctx context.Context) error {
			return t.db.Write(ctx, func(conn Conn) (err error) {
				due, more, err = readRows(ctx, conn, t.sql.ready, size, scheduledQueue, 0)
				if size = max(size/4, 1); err != nil { // If this fails, it may have been too much.
					return err
				}
				if routed, err = t.reroute(ctx, conn, due); err == nil && !more {
					err = t.untilDue(ctx, conn, scheduledQueue, &wait)
				}
				return err
			})
		})
		t.alarms.announce(routed)
		if !more {
			alarm.sleep(ctx, wait)
		}
		size = pageSize(due)
	}
}

// reroute moves rows to the queues that take their topics, or parks them.
func (t *Transport) reroute(ctx context.Context, conn Conn, rows []*stored) (routed []Record, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	r, err := t.currentRoutes(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if targets := r.match(row.Topic); len(targets) > 0 {
			routed = fanOut(routed, row.fresh(), targets)
		} else {
			routed = append(routed, row.parked())
		}
	}
	if err := conn.Send(ctx, t.sql.takeLetters, nil, seqsOf(rows)); err != nil {
		return nil, err
	}
	return routed, conn.Insert(ctx, routed)
}
