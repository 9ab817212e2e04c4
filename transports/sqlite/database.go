package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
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
	name           string
	shared, writer *sql.DB
	owned          bool
	writing        *semaphore.Weighted // our writers queue here, rather than poll for the file's lock
	handling       *semaphore.Weighted // so that only one inbox handler is ahead of an ack or a renewal
}

func newDatabase(name string, shared, writer *sql.DB, owned bool) *database {
	return &database{name, shared, writer, owned, semaphore.NewWeighted(1), semaphore.NewWeighted(1)}
}

// openFile keeps one connection for our writes, whose cache therefore stays warm. It
// has no busy timeout, whose long sleeps would let a busy process starve another.
func openFile(path string) (*database, error) {
	open := func(pragmas ...string) (*sql.DB, error) {
		query := url.Values{"_txlock": {"immediate"}, "_pragma": append(pragmas, "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(67108864)")}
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
	return d.whenUnlocked(ctx, func() error { return statements(conn{d.shared}) })
}

func (d *database) Write(ctx context.Context, statements func(sqlqueue.Conn) error) error {
	return d.transact(ctx, func(_ *sql.Tx, c sqlqueue.Conn) error { return statements(c) })
}

func (d *database) Insert(ctx context.Context, records []sqlqueue.Record) error {
	return d.Write(ctx, func(c sqlqueue.Conn) error { return c.Insert(ctx, records) })
}

func (d *database) transactForHandler(ctx context.Context, work func(*sql.Tx, sqlqueue.Conn) error) error {
	if err := d.handling.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.handling.Release(1)
	return d.transact(ctx, work)
}

func (d *database) transact(ctx context.Context, work func(*sql.Tx, sqlqueue.Conn) error) error {
	return d.whenUnlocked(ctx, func() error {
		if err := d.writing.Acquire(ctx, 1); err != nil {
			return err
		}
		defer d.writing.Release(1)
		// database/sql would roll back in the background when ctx ends, and that could outlive Close.
		return sqlqueue.InTx(context.WithoutCancel(ctx), d.writer, func(tx *sql.Tx) error { return work(tx, conn{tx}) })
	})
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
	if !d.owned {
		return nil
	}
	return errors.Join(d.writer.Close(), d.shared.Close())
}

type conn struct{ sqlqueue.Querier }

func (c conn) Query(ctx context.Context, statement string, each func(sqlqueue.Row) error, args ...sqlqueue.Value) error {
	for i, arg := range args {
		switch arg.(type) {
		case []int64, []string:
			list, _ := json.Marshal(arg) // Numbers and strings always encode.
			args[i] = string(list)       // A nil one is null, which matches nothing.
		}
	}
	return sqlqueue.Query(ctx, c.Querier, statement, each, args...)
}

func (c conn) Insert(ctx context.Context, records []sqlqueue.Record) error {
	insert, err := c.PrepareContext(ctx, insertStatement)
	if err != nil {
		return err
	}
	defer insert.Close()
	now, unwatched := time.Now().Truncate(time.Millisecond).UnixMicro(), context.WithoutCancel(ctx) // Watching costs a goroutine a row.
	for i := range records {
		r := &records[i]
		if _, err := insert.ExecContext(unwatched, r.Queue, min(now+r.Delay, sqlqueue.Never), r.Line, r.Turn, r.ID, r.Topic, r.Envelope, r.Metadata, r.Payload); err != nil {
			return err
		}
	}
	return nil
}
