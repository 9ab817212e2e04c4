package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// A pool keeps statements prepared, since parsing one takes longer than running it.
type pool struct {
	db *sql.DB

	mu       sync.Mutex
	prepared map[string]*sql.Stmt
	wanted   map[string]bool
}

func newPool(db *sql.DB) *pool {
	return &pool{db: db, prepared: map[string]*sql.Stmt{}, wanted: map[string]bool{}}
}

// lookUp returns nil for a statement that is not prepared yet. It cannot be prepared
// now, since the caller's transaction may have the only connection.
func (p *pool) lookUp(statement string) *sql.Stmt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prepared[statement] == nil {
		p.wanted[statement] = true
	}
	return p.prepared[statement]
}

// prepareWanted is called with no connection in hand.
func (p *pool) prepareWanted(ctx context.Context) {
	p.mu.Lock()
	wanted := p.wanted
	p.wanted = map[string]bool{}
	p.mu.Unlock()
	for statement := range wanted {
		prepared, err := p.db.PrepareContext(ctx, statement)
		if err != nil { // Whoever runs it next will hear why.
			continue
		}
		p.mu.Lock()
		if p.prepared[statement] == nil {
			p.prepared[statement] = prepared
		} else {
			defer prepared.Close()
		}
		p.mu.Unlock()
	}
}

func (p *pool) closeStatements() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, prepared := range p.prepared {
		err = errors.Join(err, prepared.Close())
	}
	return err
}

// A conn runs statements in a transaction, or else on the pool.
type conn struct {
	tx   *sql.Tx
	pool *pool // nil in a user's transaction, which may be of another pool
}

// prepared returns nil for a statement that has to be run as text.
func (c conn) prepared(ctx context.Context, statement string) *sql.Stmt {
	if c.pool == nil {
		return nil
	}
	prepared := c.pool.lookUp(statement)
	if prepared != nil && c.tx != nil {
		return c.tx.StmtContext(ctx, prepared)
	}
	return prepared
}

func (c conn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	for i, arg := range args {
		switch arg.(type) {
		case []int64, []string:
			list, _ := json.Marshal(arg) // Numbers and strings always encode.
			args[i] = string(list)       // A nil one is null, which matches nothing.
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var rows *sql.Rows
	var err error
	if c.tx != nil { // Watching costs two goroutines, and an interrupt would undo the whole transaction.
		ctx = context.WithoutCancel(ctx)
	}
	switch prepared := c.prepared(ctx, statement); {
	case prepared != nil:
		rows, err = prepared.QueryContext(ctx, args...)
	case c.tx != nil:
		rows, err = c.tx.QueryContext(ctx, statement, args...)
	default:
		rows, err = c.pool.db.QueryContext(ctx, statement, args...)
	}
	if err != nil {
		return err
	}
	return sqlqueue.ReadAll(rows, each)
}

// Send has no round trip to save.
func (c conn) Send(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	return c.Query(ctx, statement, each, args...)
}

func (c conn) Insert(ctx context.Context, records []sqlqueue.Record) (err error) {
	insert := c.prepared(ctx, insertStatement)
	if insert == nil {
		if insert, err = c.tx.PrepareContext(ctx, insertStatement); err != nil {
			return err
		}
	}
	defer insert.Close()
	now, unwatched := time.Now().Truncate(time.Millisecond).UnixMicro(), context.WithoutCancel(ctx)
	for i := range records {
		r := &records[i]
		if _, err := insert.ExecContext(unwatched, r.Queue, min(now+r.Delay, sqlqueue.Never), r.Line, r.Turn, r.ID, r.Topic, r.Envelope, r.Metadata, r.Payload); err != nil {
			return err
		}
	}
	return nil
}
