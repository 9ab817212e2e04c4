package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// pgxConn runs statements on a pgx connection or transaction.
type pgxConn struct {
	pgx interface {
		Query(ctx context.Context, statement string, args ...sqlqueue.Value) (pgx.Rows, error)
	}
}

func (c pgxConn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	rows, _ := c.pgx.Query(ctx, statement, args...) // The rows hold the error.
	return readRows(rows, each)
}

func (c pgxConn) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return insert(ctx, c, records)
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
	var batch pgx.Batch
	batch.Queue(settings)
	batch.Queue(statement, args...).Query(func(rows pgx.Rows) error { return readRows(rows, each) })
	return c.conn.SendBatch(ctx, &batch).Close()
}

func readRows(rows pgx.Rows, each func(sqlqueue.Row) error) (err error) {
	for err == nil && each != nil && rows.Next() {
		err = each(rows)
	}
	rows.Close()
	return cmp.Or(err, rows.Err())
}

// sqlConn runs statements in a database/sql transaction.
type sqlConn struct{ tx *sql.Tx }

func (c sqlConn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	return sqlqueue.Query(ctx, c.tx, statement, each, args...)
}

func (c sqlConn) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return insert(ctx, c, records)
}

// statementBytes keeps one statement well under the server's limit of 1 GiB.
const statementBytes = 128 << 20

// insert takes one statement, unless the records are too large for that.
func insert(ctx context.Context, conn sqlqueue.Conn, records []sqlqueue.Record) error {
	for len(records) > 0 {
		n := fit(records)
		if err := conn.Query(ctx, insertStatement, nil, columns(records[:n])...); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// fit returns how many of the records go into one statement.
func fit(records []sqlqueue.Record) (n int) {
	for size := 0; n < len(records) && size < statementBytes; n++ {
		size += len(records[n].Payload) + len(records[n].Metadata) + len(records[n].Envelope) + 1024
	}
	return n
}

// columns returns the arguments of insertStatement.
func columns(records []sqlqueue.Record) []sqlqueue.Value {
	n := len(records)
	queue, topic, envelope := make([]string, n), make([]string, n), make([]string, n)
	delay, line, turn := make([]int64, n), make([]int64, n), make([]int64, n)
	id, metadata, payload := make([][]byte, n), make([][]byte, n), make([][]byte, n)
	for i := range records {
		r := &records[i]
		queue[i], topic[i], envelope[i] = r.Queue, r.Topic, r.Envelope
		delay[i], line[i], turn[i] = r.Delay, r.Line, r.Turn
		id[i], metadata[i], payload[i] = r.ID, r.Metadata, r.Payload
	}
	announced := slices.Compact(slices.Sorted(slices.Values(queue)))
	return []sqlqueue.Value{queue, delay, line, turn, id, topic, envelope, metadata, payload, int64(sqlqueue.Never), announced}
}
