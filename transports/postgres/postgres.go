// Package postgres is the transport for PostgreSQL 13 and later. It can publish in
// the same transaction as your own data.
//
// Importing it registers the schemes postgres:// and postgresql://. docs/sql.md is
// its manual.
package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
	"github.com/reprisebus/reprise/transports/internal/urls"
)

const defaultPoolSize = "16"

func init() {
	open := func(ctx context.Context, url string) (*Transport, error) { return New(ctx, url, Config{}) }
	bus.Register("postgres", open)
	bus.Register("postgresql", open)
}

// Config holds the settings Lease, Unroutable, InboxRetention, NoMigrate and Logger,
// which docs/sql.md describes. Its zero value is the safe default.
type Config = sqlqueue.Config

// Transport is the [bus.Transport] for PostgreSQL, and has every method of [bus.Admin].
// Its tables are in the first schema of the connection's search_path.
type Transport struct {
	*queue
	db *database
}

type queue = sqlqueue.Transport

// New connects to url, postgres://user:password@host:port/database, whose query
// may also hold pgx's settings. It keeps trying until ctx ends, but fails at once on
// a bad URL, a refused login or a missing database.
func New(ctx context.Context, url string, cfg Config) (*Transport, error) {
	poolConfig, err := parseURL(url, &cfg)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), poolConfig)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return start(ctx, onPool(pool, true), cfg)
}

// FromPool uses a pool of yours, which Close leaves open. The transport opens one
// more connection of its own, to listen on.
func FromPool(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Transport, error) {
	if pool == nil {
		return nil, errors.New("postgres: the pool is nil")
	}
	return start(ctx, onPool(pool, false), cfg)
}

// FromDB is [FromPool] for a database opened with pgx's driver, sql.Open("pgx", url).
func FromDB(ctx context.Context, db *sql.DB, cfg Config) (*Transport, error) {
	if db == nil {
		return nil, errors.New("postgres: the database is nil")
	}
	if _, ok := db.Driver().(*stdlib.Driver); !ok {
		return nil, fmt.Errorf(`postgres: the database's driver is %T; open it with sql.Open("pgx", url)`, db.Driver())
	}
	return start(ctx, onDB(db), cfg)
}

func start(ctx context.Context, db *database, cfg Config) (*Transport, error) {
	db.signature = rand.Text()[:12] + " "
	q, err := sqlqueue.New(ctx, db, dialect, cfg)
	if err != nil {
		return nil, err
	}
	return &Transport{q, db}, nil
}

// parseURL's errors quote neither the URL nor a parser, which could show the password.
func parseURL(raw string, cfg *Config) (*pgxpool.Config, error) {
	base, rawQuery, _ := strings.Cut(raw, "?")
	query, err := url.ParseQuery(rawQuery)
	if _, parseErr := url.Parse(base); err != nil || parseErr != nil && !strings.Contains(base, ",") || !strings.Contains(base, "://") {
		return nil, errBadURL
	}
	// pgx ends the password at the first @, and would look the rest of it up as a host.
	if urls.StrayAt(raw) || strings.Count(base, "@") > 1 {
		return nil, errBadURL
	}
	if err := sqlqueue.TakeSettings(query, cfg); err != nil {
		return nil, err
	}
	if !query.Has("pool_max_conns") {
		query.Set("pool_max_conns", defaultPoolSize)
	}
	config, err := pgxpool.ParseConfig(base + "?" + strings.ReplaceAll(query.Encode(), "+", "%20"))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("a file that the URL names: %w", pathErr)
	}
	if err != nil {
		return nil, errBadURL
	}
	return config, nil
}

var errBadURL = errors.New("the URL is not of the form postgres://user:password@host:port/database with valid settings; " +
	"percent-encode any of @ : / ? # % or a space in the user and password")

// DB returns the database, for tables and transactions of your own.
func (t *Transport) DB() *sql.DB { return t.db.shared }

// InTx returns a publisher whose messages are stored if, and only if, tx commits.
// tx must come from pgx's driver.
func (t *Transport) InTx(tx *sql.Tx) bus.Publisher {
	return sqlqueue.PublisherOn(t.queue, sqlConn{tx})
}

// InPgxTx is [Transport.InTx] for pgx's own transactions.
func (t *Transport) InPgxTx(tx pgx.Tx) bus.Publisher {
	return sqlqueue.PublisherOn(t.queue, pgxConn{tx})
}

// Inbox returns a handler whose effects happen once for each group and message ID,
// whichever transport delivers the message and however often. Its effects are what
// handle does in tx, and what it publishes on this transport with its context.
// An error rolls them back.
func (t *Transport) Inbox(handle func(ctx context.Context, tx *sql.Tx, msg *bus.Message) error) bus.Handler {
	return sqlqueue.Inbox(t.queue, func(ctx context.Context, work func(*sql.Tx, sqlqueue.Conn) error) error {
		return sqlqueue.InTx(ctx, t.db.shared, func(tx *sql.Tx) error { return work(tx, sqlConn{tx}) })
	}, handle)
}

// PgxInbox is [Transport.Inbox] for pgx's own transactions.
func (t *Transport) PgxInbox(handle func(ctx context.Context, tx pgx.Tx, msg *bus.Message) error) bus.Handler {
	return sqlqueue.Inbox(t.queue, func(ctx context.Context, work func(pgx.Tx, sqlqueue.Conn) error) error {
		return t.db.acquire(ctx, func(conn *pgx.Conn) error {
			return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return work(tx, pgxConn{tx}) })
		})
	}, handle)
}

// Migration returns the SQL that brings the schema from a version to the latest,
// for teams that migrate by hand. An empty database is at version 0.
func Migration(from int) string { return dialect.Script(from) }
