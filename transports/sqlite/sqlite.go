// Package sqlite is the transport for SQLite: durable retries with no broker, and
// no cgo. Many processes on one machine can share the file.
//
// Importing it registers the scheme sqlite://. docs/sql.md is its manual.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

func init() {
	bus.Register("sqlite", func(ctx context.Context, url string) (*Transport, error) { return New(ctx, url, Config{}) })
}

// Config holds the settings Lease, Unroutable, InboxRetention, NoMigrate and Logger,
// which docs/sql.md describes. Its zero value is the safe default.
type Config = sqlqueue.Config

// Transport is the [bus.Transport] for SQLite, and has every method of [bus.Admin].
type Transport struct {
	*queue
	db *database
}

type queue = sqlqueue.Transport

// New opens or creates the file at url, sqlite:///absolute/path or
// sqlite://relative/path, in WAL mode and with every commit synced. With NoMigrate
// the file must exist, and keeps its journal mode.
func New(ctx context.Context, url string, cfg Config) (*Transport, error) {
	path, err := parseURL(url, &cfg)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	db, err := openFile(path, cfg.NoMigrate)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	return start(ctx, db, cfg)
}

// FromDB keeps the messages in a database that you opened with modernc.org/sqlite.
// Its pragmas decide how durable a commit is, and Close leaves it open.
func FromDB(ctx context.Context, db *sql.DB, cfg Config) (*Transport, error) {
	if db == nil {
		return nil, errors.New("sqlite: the database is nil")
	}
	return start(ctx, newDatabase("the database", db, db, false), cfg)
}

func start(ctx context.Context, db *database, cfg Config) (*Transport, error) {
	q, err := sqlqueue.New(ctx, db, dialect, cfg)
	if err != nil {
		return nil, err
	}
	return &Transport{q, db}, nil
}

func parseURL(raw string, cfg *Config) (path string, err error) {
	rest, ok := strings.CutPrefix(raw, "sqlite://")
	path, rawQuery, _ := strings.Cut(rest, "?")
	path, pathErr := url.PathUnescape(path)
	query, queryErr := url.ParseQuery(rawQuery)
	if !ok || path == "" || path == ":memory:" || pathErr != nil || queryErr != nil {
		return "", errors.New("the URL must name a file, as sqlite:///absolute/path or sqlite://relative/path; for no file, use memory://")
	}
	if err := sqlqueue.TakeSettings(query, cfg); err != nil {
		return "", err
	}
	if len(query) > 0 {
		return "", fmt.Errorf("the URL has the unknown settings %q; known are lease, unroutable, inbox_retention and migrate", slices.Sorted(maps.Keys(query)))
	}
	if len(path) > 1 && filepath.VolumeName(path[1:]) != "" { // sqlite:///C:/data
		path = path[1:]
	}
	if path, err = filepath.Abs(path); err == nil {
		_, err = os.Stat(filepath.Dir(path)) // SQLite would say only that it is unable to open it.
	}
	return path, err
}

// DB returns the database, for tables and transactions of your own.
func (t *Transport) DB() *sql.DB { return t.db.shared.db }

// InTx returns a publisher whose messages are stored if, and only if, tx commits.
// While tx has written, a Publish on the transport itself has to wait for it.
func (t *Transport) InTx(tx *sql.Tx) bus.Publisher {
	return sqlqueue.PublisherOn(t.queue, conn{tx: tx})
}

// Inbox returns a handler whose effects happen once for each group and message ID,
// whichever transport delivers the message and however often. Its effects are what
// handle does in tx, and what it publishes on this transport with its context.
// An error rolls them back.
//
// SQLite has one writer, so inbox handlers run one at a time. Keep them short.
func (t *Transport) Inbox(handle func(ctx context.Context, tx *sql.Tx, msg *bus.Message) error) bus.Handler {
	return sqlqueue.Inbox(t.queue, t.db.transactForHandler, handle)
}

// Migration returns the SQL that brings the schema from a version to the latest,
// for teams that migrate by hand. An empty database is at version 0.
func Migration(from int) string { return dialect.Script(from) }
