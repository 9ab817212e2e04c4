package postgres

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

type database struct {
	shared  *sql.DB
	acquire func(ctx context.Context, use func(*pgx.Conn) error) error
	close   func() error

	// signature starts the notifications of inserts that the transport announces itself.
	// It ends in a space, which no queue's name has.
	signature string
}

func onPool(pool *pgxpool.Pool, owned bool) *database {
	shared := stdlib.OpenDBFromPool(pool)
	return &database{
		shared: shared,
		acquire: func(ctx context.Context, use func(*pgx.Conn) error) error {
			return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return use(conn.Conn()) })
		},
		close: func() error {
			if owned {
				defer closePool(pool)
			}
			return shared.Close()
		},
	}
}

// closePool does not wait for a connection that a handler still holds, or for a
// server that has gone silent. Those close when they are let go or time out.
func closePool(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

func onDB(db *sql.DB) *database {
	return &database{
		shared: db,
		acquire: func(ctx context.Context, use func(*pgx.Conn) error) error {
			conn, err := db.Conn(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			return conn.Raw(func(raw sqlqueue.Value) error { return use(raw.(*stdlib.Conn).Conn()) })
		},
		close: func() error { return nil },
	}
}

func (d *database) Read(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.acquire(ctx, func(conn *pgx.Conn) error { return statements(readConn{pgxConn{conn}, conn}) })
}

func (d *database) Write(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.acquire(ctx, func(conn *pgx.Conn) error { return transact(ctx, conn, settings, statements) })
}

func (d *database) WriteUnsynced(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.acquire(ctx, func(conn *pgx.Conn) error { return transact(ctx, conn, settingsUnsynced, statements) })
}

// InsertRouted takes one round trip, unless the records are too large for one statement.
func (d *database) InsertRouted(ctx context.Context, routes int64, records []sqlqueue.Record) error {
	if fit(records) < len(records) {
		return sqlqueue.InsertRouted(ctx, d, routes, records)
	}
	return d.acquire(ctx, func(conn *pgx.Conn) error {
		var current bool
		err := conn.QueryRow(ctx, insertStatement, append(columns(records), routes, d.signature)...).Scan(&current, nil)
		if err == nil && !current {
			return sqlqueue.ErrRoutesChanged
		}
		return err
	})
}

// Listen reports no failure. Polling finds whatever it misses, or a pooler drops.
func (d *database) Listen(ctx context.Context, announce func(queue string)) {
	_ = backoff.Retry(func() error {
		var config pgconn.Config
		if err := d.acquire(ctx, func(conn *pgx.Conn) error { config = conn.Config().Config; return nil }); err != nil {
			return err
		}
		config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
			if !strings.HasPrefix(n.Payload, d.signature) {
				announce(n.Payload[strings.IndexByte(n.Payload, ' ')+1:])
			}
		}
		conn, err := pgconn.ConnectConfig(ctx, &config)
		if err != nil {
			return err
		}
		defer conn.Close(context.WithoutCancel(ctx))
		for err = conn.Exec(ctx, "LISTEN "+channel).Close(); err == nil; {
			err = conn.WaitForNotification(ctx)
		}
		return err
	}, tasks.Pacing(ctx))
}

func (*database) Transient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A lost connection, a server that is stopping or starting, too many clients, a deadlock, our idle timeout.
		return slices.ContainsFunc([]string{"08", "57P0", "53300", "40", "25P03"}, func(class string) bool { return strings.HasPrefix(refusal.Code, class) })
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	lost := slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, pgconn.ErrConnClosed}, func(cause error) bool { return errors.Is(err, cause) })
	return network || lost || pgconn.SafeToRetry(err)
}

func (d *database) Close() error { return d.close() }
