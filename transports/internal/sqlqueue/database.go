// Package sqlqueue is the queue logic of the SQL transports. A driver supplies a
// [Database]: a way to run statements, and the little SQL that differs.
//
// Every message is a row of reprise_messages, in a named queue, and is ready once
// its due time has passed. Claiming it moves that time to the end of a lease, so a
// message whose consumer died becomes ready again with nobody's help.
package sqlqueue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// A Value is an argument of a statement, or the place for a column of its result.
type Value = any //nolint:forbidigo // Database drivers take nothing more specific.

var (
	// ErrEnough ends a result early, and is no failure.
	ErrEnough = errors.New("no more rows are wanted")
	// ErrRoutesChanged means that records were routed by an old table.
	ErrRoutesChanged = errors.New("the routes have changed")
)

// A Row is one row of a result.
type Row interface {
	Scan(columns ...Value) error
}

// A Conn runs statements, which number their parameters from $1. An argument may
// be an []int64 or a []string, for use with [Dialect.List].
type Conn interface {
	// Query calls each, which may be nil, for every row of the result, or until it
	// returns [ErrEnough].
	Query(ctx context.Context, statement string, each func(Row) error, args ...Value) error
	// Send is Query for a result that is not needed until the transaction ends. The
	// statement may wait to share a round trip, and its error may then be a later call's.
	Send(ctx context.Context, statement string, each func(Row) error, args ...Value) error
	// Insert adds rows to reprise_messages in order, and announces their queues.
	Insert(ctx context.Context, records []Record) error
}

// A Database is a driver's side of a transport.
type Database interface {
	// Read runs statements that change nothing.
	Read(ctx context.Context, statements func(Conn) error) error
	// Write runs statements in one durable transaction. It may call them again if that fails.
	Write(ctx context.Context, statements func(Conn) error) error
	// WriteUnsynced is Write for changes that a crash of the database's machine may undo.
	WriteUnsynced(ctx context.Context, statements func(Conn) error) error
	// InsertRouted does what the function [InsertRouted] does.
	InsertRouted(ctx context.Context, routes int64, records []Record) error
	// Listen calls announce with the queue of each insert that another process
	// commits, as far as the database can tell, until ctx ends.
	Listen(ctx context.Context, announce func(queue string))
	// Transient reports whether a failure is an outage that is worth waiting out.
	Transient(err error) bool
	// Close closes whatever the driver opened itself.
	Close() error
}

// A Dialect is the SQL that differs between databases.
type Dialect struct {
	Name string
	// Migrations holds the script that makes each version of the schema from the one
	// before, with a semicolon and a line break after every statement.
	Migrations []string
	// HasSchema counts the tables called reprise_schema.
	HasSchema string
	// LockSchema makes other migrations wait for the end of the transaction. It is
	// empty where Write already does.
	LockSchema string

	Now        string // the database's time, in microseconds since 1970
	List       string // a format that turns parameter number %[1]s, a list of type %[2]s, into the table list(value)
	InList     string // the same, into a test that the value before it is in the list
	ForUpdate  string // locks the selected rows
	SkipLocked string // the same, and passes over those that are locked

	// Place selects where a locked row is, as text, and AtPlaces tests for those in a list,
	// which is parameter 1. They are empty where a row is found as quickly by its seq.
	Place, AtPlaces string

	Version string // selects the server's name and version
	Checks  []Check

	// Poll is how often to look for work that nobody announced.
	Poll time.Duration
}

// A Check is a statement that selects a sentence for each fault that it finds.
type Check struct {
	Statement string
	Severity  bus.Severity
	Fix       string
}

// ReadAll reads a result of database/sql as [Conn.Query] does, and closes it.
func ReadAll(rows *sql.Rows, each func(Row) error) (err error) {
	for err == nil && rows.Next() {
		if each != nil {
			err = each(rows)
		}
	}
	if errors.Is(err, ErrEnough) {
		err = nil
	}
	return cmp.Or(err, rows.Close(), rows.Err())
}

// InsertRouted inserts records in a transaction, if the routes still have the version
// by which they were routed. Otherwise it fails with [ErrRoutesChanged].
func InsertRouted(ctx context.Context, db Database, routes int64, records []Record) error {
	var current int64
	err := db.Write(ctx, func(conn Conn) error {
		if err := conn.Query(ctx, routesVersion, into(&current)); err != nil || current != routes {
			return err
		}
		return conn.Insert(ctx, records)
	})
	if err == nil && current != routes {
		return ErrRoutesChanged
	}
	return err
}

// into returns a function that scans a result's one row.
func into(columns ...Value) func(Row) error {
	return func(row Row) error { return row.Scan(columns...) }
}

// column returns the first column of a result.
func column[T any](ctx context.Context, conn Conn, statement string, args ...Value) (values []T, err error) {
	var value T
	err = conn.Query(ctx, statement, func(row Row) error {
		err := row.Scan(&value)
		values = append(values, value)
		return err
	}, args...)
	return values, err
}

// InTx runs work in a transaction of database/sql, and commits it if that returns nil.
func InTx(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
