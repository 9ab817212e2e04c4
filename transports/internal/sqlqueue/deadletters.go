package sqlqueue

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/sweep"
)

func (t *Transport) shelf(group string) sweep.Shelf[*stored] {
	return sweep.Shelf[*stored]{
		Name:     group,
		Pages:    func(ctx context.Context) iter.Seq2[[]*stored, error] { return t.pages(ctx, group) },
		Describe: func(row *stored) bus.DeadLetter { return describe(group, row) },
	}
}

// DeadLetters implements [bus.Transport]. It holds nothing, so it never makes another operation wait.
func (t *Transport) DeadLetters(ctx context.Context, group string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	return t.shelf(group).List(ctx, filters)
}

// AddDeadLetters implements [bus.Transport].
func (t *Transport) AddDeadLetters(ctx context.Context, group string, letters ...bus.DeadLetter) error {
	if err := bus.CheckDeadLetters(letters, MaxPayload); err != nil {
		return err
	}
	if _, err := t.lastLetter(ctx, group); err != nil {
		return fmt.Errorf("dead letters of %s: %w", group, err)
	}
	records := make([]Record, len(letters))
	for i, letter := range letters {
		records[i] = newRecord(letter.Topic, letter.Message).shelved(group, letter.Last(group))
	}
	return t.write(ctx, func(ctx context.Context, conn Conn) error { return conn.Insert(ctx, records) })
}

// Replay implements [bus.Transport].
func (t *Transport) Replay(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.take(ctx, group, filter, func(r *routes, row *stored) []target {
		if group == bus.Parked {
			return r.match(row.Topic)
		}
		return r.queuesOf(group)
	})
}

// DeleteDeadLetters implements [bus.Transport].
func (t *Transport) DeleteDeadLetters(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.take(ctx, group, filter, nil)
}

// take removes the chosen letters. With a destination, it sends each there, and
// leaves those that have none.
func (t *Transport) take(ctx context.Context, group string, chosen bus.Filter, destination func(*routes, *stored) []target) (int, error) {
	return t.shelf(group).Take(ctx, chosen, func(ctx context.Context, rows []*stored) (taken, stuck int, err error) {
		var moved move
		if err := t.write(ctx, func(ctx context.Context, conn Conn) (err error) {
			moved, err = t.move(ctx, conn, rows, destination)
			return err
		}); err != nil {
			return 0, 0, err
		}
		t.alarms.announce(moved.records)
		return moved.taken, moved.stuck, nil
	})
}

type move struct {
	records      []Record
	taken, stuck int
}

// move goes by which rows it deleted, since another operation may be after the same ones.
func (t *Transport) move(ctx context.Context, conn Conn, rows []*stored, destination func(*routes, *stored) []target) (m move, err error) {
	r, err := t.currentRoutes(ctx, conn)
	if err != nil {
		return m, err
	}
	going := slices.DeleteFunc(slices.Clone(rows), func(row *stored) bool { return destination != nil && len(destination(r, row)) == 0 })
	deleted, err := column[int64](ctx, conn, t.sql.takeLetters, seqsOf(going))
	m.taken, m.stuck = len(deleted), len(rows)-len(going)
	if err != nil || destination == nil || m.taken == 0 {
		return m, err
	}
	slices.Sort(deleted)
	for _, row := range going {
		if _, ours := slices.BinarySearch(deleted, row.seq); ours {
			revived := row.fresh()
			revived.Envelope = ""
			m.records = fanOut(m.records, revived, destination(r, row))
		}
	}
	return m, conn.Insert(ctx, m.records)
}

// pages reads, in order, the letters that a group had when the reading began.
func (t *Transport) pages(ctx context.Context, group string) iter.Seq2[[]*stored, error] {
	return func(yield func([]*stored, error) bool) {
		last, err := t.lastLetter(ctx, group)
		var page []*stored
		for after := int64(0); err == nil && after < last; after = page[len(page)-1].seq {
			size := pageSize(page)
			err = t.read(ctx, func(ctx context.Context, conn Conn) (err error) {
				page, _, err = readRows(ctx, conn, t.sql.letters, size, deadQueue(group), after, last)
				return err
			})
			if err != nil {
				break
			}
			if len(page) == 0 || !yield(page, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, fmt.Errorf("dead letters of %s: %w", group, err))
		}
	}
}

func (t *Transport) lastLetter(ctx context.Context, group string) (last int64, err error) {
	if group != bus.Parked {
		if err := bus.CheckGroup(group); err != nil {
			return 0, err
		}
	}
	err = t.read(ctx, func(ctx context.Context, conn Conn) error {
		known, err := column[bool](ctx, conn, t.sql.group, group)
		if err == nil && len(known) == 0 && group != bus.Parked {
			return bus.ErrUnknownGroup
		}
		return cmp.Or(err, conn.Query(ctx, t.sql.lastLetter, into(&last), deadQueue(group)))
	})
	return last, err
}

func describe(group string, row *stored) bus.DeadLetter {
	info := row.info()
	if info.Group = group; group == bus.Parked {
		info.Group, info.Attempt = "", 0
	}
	return bus.NewDeadLetter(row.message(), info)
}
