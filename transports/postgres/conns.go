package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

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

func (c pgxConn) Send(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	return c.Query(ctx, statement, each, args...)
}

func (c pgxConn) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return insert(ctx, c, records)
}

func readRows(rows pgx.Rows, each func(sqlqueue.Row) error) (err error) {
	for err == nil && each != nil && rows.Next() {
		err = each(rows)
	}
	if rows.Close(); errors.Is(err, sqlqueue.ErrEnough) {
		err = nil
	}
	return cmp.Or(err, rows.Err())
}

// sqlConn runs statements in a database/sql transaction.
type sqlConn struct{ tx *sql.Tx }

func (c sqlConn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	rows, err := c.tx.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	return sqlqueue.ReadAll(rows, each)
}

func (c sqlConn) Send(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	return c.Query(ctx, statement, each, args...)
}

func (c sqlConn) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return insert(ctx, c, records)
}
