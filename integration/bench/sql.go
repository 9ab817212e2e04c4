package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// An engine is a SQL backend. Whatever it has made goes when it stops.
type engine interface {
	backend
	// create makes a database: empty, or else a copy of a template that nobody has open.
	create(ctx context.Context, template string) (*database, error)
}

// A database is one run's own.
type database struct {
	name string  // serves as a template
	url  string  // as Reprise takes it
	db   *sql.DB // for watching; no contender uses it
	size func(context.Context) (bytes int64, err error)
	drop func(context.Context) error
}

// openDatabase creates a database for the length of a run.
func openDatabase(ctx context.Context, r *run, e engine, template string) (*database, error) {
	d, err := e.create(ctx, template)
	if err == nil {
		r.atEnd(func() error { return d.drop(context.WithoutCancel(ctx)) })
		r.atEnd(d.db.Close)
	}
	return d, err
}

// A sqlQueue is the rows of a database that are not yet acknowledged.
type sqlQueue struct {
	*database
	pending string // what follows FROM
}

func (q sqlQueue) held(ctx context.Context) (n int, err error) {
	err = q.db.QueryRowContext(ctx, "SELECT count(*) FROM "+q.pending).Scan(&n)
	return n, err
}

func (q sqlQueue) settle(ctx context.Context, _ func() error) error { return awaitAcks(ctx, q.some) }

// some is 1 if any is held. Counting them all would take time from the contender.
func (q sqlQueue) some(ctx context.Context) (n int, err error) {
	err = q.db.QueryRowContext(ctx, "SELECT count(*) FROM (SELECT 1 FROM "+q.pending+" LIMIT 1) AS one").Scan(&n)
	return n, err
}

// A sqlOpener connects a client to a database, and makes its tables.
type sqlOpener func(ctx context.Context, r *run, d *database) (client, error)

// onSQL has a rival open an empty database for each run.
func (c contender) onSQL(e engine, pending string, open sqlOpener) contender {
	c.open = func(ctx context.Context, r *run) (client, queue, error) {
		d, err := openDatabase(ctx, r, e, "")
		if err != nil {
			return nil, nil, err
		}
		opened, err := open(ctx, r, d)
		return analyzing{opened, d.db}, sqlQueue{d, pending}, err
	}
	return c
}

// analyzing gives the planner fresh statistics of the backlog, so that no rival
// loses to a bad plan. Reprise has to do without.
type analyzing struct {
	client
	db *sql.DB
}

func (c analyzing) consume(ctx context.Context, handle handler) (func() error, error) {
	if _, err := c.db.ExecContext(ctx, "ANALYZE"); err != nil {
		return nil, fmt.Errorf("analyze: %w", err)
	}
	return c.client.consume(ctx, handle)
}

// sqlSite implements [backend.site]. Dead letters and distant retries are not pending.
func sqlSite(ctx context.Context, r *run, e engine) (string, queue, error) {
	d, err := openDatabase(ctx, r, e, "")
	if err != nil {
		return "", nil, err
	}
	return d.url, sqlQueue{d, fmt.Sprint("reprise_messages WHERE due < ", time.Now().Add(30*time.Minute).UnixMicro())}, nil
}
