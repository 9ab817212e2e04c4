package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// shareTime is how long a transaction goes on taking writes. Other processes wait meanwhile.
const shareTime = 10 * time.Millisecond

// A writer runs one transaction at a time, as SQLite does. The writes that are waiting
// for one share it, so that many groups cost no more syncs than a few.
type writer struct {
	*pool
	turn   chan struct{}
	ours   bool // it has one connection, whose pragmas we may change
	synced bool // the connection syncs its commits; guarded by turn

	mu      sync.Mutex
	waiting []*write
}

// A write is one call of Write.
type write struct {
	statements func(sqlqueue.Conn) error
	synced     bool
	done       chan error
}

var errUndone = errors.New("another write failed the transaction")

func newWriter(db *sql.DB, ours bool) *writer {
	return &writer{pool: newPool(db), turn: make(chan struct{}, 1), ours: ours, synced: true}
}

// share returns once the statements are committed, by the caller or by another.
func (w *writer) share(ctx context.Context, synced bool, statements func(sqlqueue.Conn) error) (err error) {
	for err = errUndone; errors.Is(err, errUndone); {
		mine := &write{statements, synced, make(chan error, 1)}
		w.mu.Lock()
		w.waiting = append(w.waiting, mine)
		w.mu.Unlock()

		select {
		case err = <-mine.done:
			continue
		case w.turn <- struct{}{}:
			if w.take(func(other *write) bool { return other == mine }) != nil {
				w.lead(ctx, mine)
			}
			<-w.turn
		case <-ctx.Done():
			if w.take(func(other *write) bool { return other == mine }) != nil {
				return ctx.Err()
			}
		}
		err = <-mine.done
	}
	return err
}

// take removes the first waiting write that is chosen, if there is one.
func (w *writer) take(chosen func(*write) bool) *write {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.waiting, chosen)
	if i < 0 {
		return nil
	}
	taken := w.waiting[i]
	w.waiting = slices.Delete(w.waiting, i, i+1)
	return taken
}

// lead runs a write and those that can join it. If one fails, the others start again.
func (w *writer) lead(ctx context.Context, first *write) {
	joined, began := []*write{first}, time.Now()
	var culprit *write
	err := w.transact(ctx, first.synced, func(_ *sql.Tx, c sqlqueue.Conn) error {
		for next := first; ; joined = append(joined, next) {
			if err := next.statements(c); err != nil {
				culprit = next
				return err
			}
			if time.Since(began) > shareTime {
				return nil
			}
			if next = w.take(func(other *write) bool { return first.synced || !other.synced }); next == nil {
				return nil
			}
		}
	})
	for _, each := range joined {
		if culprit != nil && each != culprit {
			each.done <- errUndone
		} else {
			each.done <- err
		}
	}
}

// alone runs work in a transaction that nothing shares.
func (w *writer) alone(ctx context.Context, work func(*sql.Tx, sqlqueue.Conn) error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return w.transact(ctx, true, work)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) transact(ctx context.Context, synced bool, work func(*sql.Tx, sqlqueue.Conn) error) error {
	// database/sql would roll back in the background when ctx ends, and that could outlive Close.
	ctx = context.WithoutCancel(ctx)
	w.prepareWanted(ctx)
	if w.ours && w.synced != synced { // A new connection would be synced, whatever we last said.
		level := map[bool]string{true: "FULL", false: "NORMAL"}[synced]
		if _, err := w.db.ExecContext(ctx, "PRAGMA synchronous = "+level); err != nil {
			return err
		}
		w.synced = synced
	}
	return sqlqueue.InTx(ctx, w.db, func(tx *sql.Tx) error { return work(tx, conn{tx: tx, pool: w.pool}) })
}
