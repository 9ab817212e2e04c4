package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// rollbackTime is how long a rollback may take. After that the connection is closed.
const rollbackTime = time.Second

// A pipeline sends statements together, up to one whose result is needed at once.
type pipeline struct {
	conn   *pgx.Conn
	unsent pgx.Batch
}

// transact runs statements in a transaction whose start and commit take no round trips of their own.
func transact(ctx context.Context, conn *pgx.Conn, settings string, statements func(sqlqueue.Conn) error) error {
	p := &pipeline{conn: conn}
	p.unsent.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	p.unsent.Queue(settings)
	err := statements(p)
	if err == nil {
		err = p.Query(ctx, "COMMIT", nil)
	}
	if err != nil && conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTime)
		defer cancel()
		if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
			_ = conn.Close(ctx) // It must not go back to its pool in a transaction.
		}
	}
	return err
}

func (p *pipeline) Send(_ context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	p.unsent.Queue(statement, args...).Query(func(rows pgx.Rows) error { return readRows(rows, each) })
	return nil
}

func (p *pipeline) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	_ = p.Send(ctx, statement, each, args...) // It cannot fail.
	batch := p.unsent
	p.unsent = pgx.Batch{}
	return p.conn.SendBatch(ctx, &batch).Close()
}

func (p *pipeline) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return insert(ctx, p, records)
}

// readConn sends the settings with each statement, in one round trip and one transaction.
type readConn struct {
	pgxConn
	conn *pgx.Conn
}

func (c readConn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	if len(args) == 0 { // These read small tables whole.
		return c.pgxConn.Query(ctx, statement, each)
	}
	p := &pipeline{conn: c.conn}
	p.unsent.Queue(settings)
	return p.Query(ctx, statement, each, args...)
}
