package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/semaphore"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// lockWait is how long another process or transaction may keep the file locked.
const lockWait = 10 * time.Second

type database struct {
	name     string
	shared   *pool
	writer   *writer
	handling *semaphore.Weighted // so that only one inbox handler is ahead of an ack or a renewal
}

func newDatabase(name string, shared, writing *sql.DB, ours bool) *database {
	return &database{name, newPool(shared), newWriter(writing, ours), semaphore.NewWeighted(1)}
}

// openFile keeps one connection for our writes, whose cache therefore stays warm. It
// has no busy timeout, whose long sleeps would let a busy process starve another.
// A file that it may not change must exist, and keeps its journal mode.
func openFile(path string, unchanged bool) (*database, error) {
	if _, err := os.Stat(path); err != nil && unchanged {
		return nil, err
	}
	open := func(pragmas ...string) (*sql.DB, error) {
		if !unchanged {
			pragmas = append(pragmas, "journal_mode(WAL)")
		}
		query := url.Values{"_txlock": {"immediate"}, "_pragma": append(pragmas, "synchronous(FULL)", "journal_size_limit(67108864)")}
		file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
		return sql.Open("sqlite", file.String())
	}
	shared, sharedErr := open(fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds()))
	writer, writerErr := open("busy_timeout(0)", "cache_size(-32768)")
	if err := cmp.Or(sharedErr, writerErr); err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	return newDatabase(path, shared, writer, true), nil
}

func (d *database) Read(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	d.shared.prepareWanted(ctx)
	return d.whenUnlocked(ctx, func() error { return statements(conn{pool: d.shared}) })
}

func (d *database) Write(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.whenUnlocked(ctx, func() error { return d.writer.share(ctx, true, statements) })
}

func (d *database) WriteUnsynced(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.whenUnlocked(ctx, func() error { return d.writer.share(ctx, false, statements) })
}

func (d *database) InsertRouted(ctx context.Context, routes int64, records []sqlqueue.Record) error {
	return sqlqueue.InsertRouted(ctx, d, routes, records)
}

func (d *database) transactForHandler(ctx context.Context, work func(*sql.Tx, sqlqueue.Conn) error) error {
	if err := d.handling.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.handling.Release(1)
	return d.whenUnlocked(ctx, func() error { return d.writer.alone(ctx, work) })
}

// whenUnlocked runs use again while the file is locked, and names the file in its errors.
func (d *database) whenUnlocked(ctx context.Context, use func() error) error {
	return backoff.Retry(func() error {
		err := use()
		failure, ok := errors.AsType[*sqlite.Error](err)
		switch {
		case !ok:
			return backoff.Permanent(err)
		case failure.Code()&0xff == codes.SQLITE_BUSY:
			return fmt.Errorf("%s has been locked by another transaction for %v: %w", d.name, lockWait, err)
		}
		return backoff.Permanent(fmt.Errorf("%s: %w", d.name, err))
	}, backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(200*time.Microsecond), backoff.WithMaxInterval(2*time.Millisecond), backoff.WithMaxElapsedTime(lockWait),
	), ctx))
}

// Listen has nothing to listen to; other processes' messages are found by polling.
func (*database) Listen(context.Context, func(string)) {}

// Transient is never so: a file has no outages, only faults for a person to put right.
func (*database) Transient(error) bool { return false }

func (d *database) Close() error {
	err := errors.Join(d.writer.closeStatements(), d.shared.closeStatements())
	if !d.writer.ours {
		return err
	}
	return errors.Join(err, d.writer.db.Close(), d.shared.db.Close())
}
