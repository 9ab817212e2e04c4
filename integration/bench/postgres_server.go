package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver

	"github.com/reprisebus/reprise/integration/rig"
)

// A postgresServer is the PostgreSQL backend.
type postgresServer struct {
	server    *rig.Postgres
	admin     *sql.DB
	databases int
}

func (p *postgresServer) start(ctx context.Context) (description string, err error) {
	if p.server, err = rig.StartPostgres(ctx, rig.PostgresConfig{}); err != nil {
		return "", err
	}
	if p.admin, err = sql.Open("pgx", p.server.URL()); err != nil {
		p.server.Close()
	}
	return fmt.Sprintf("PostgreSQL %s on this machine, with default settings and synchronous commit", p.server.Version()), err
}

func (p *postgresServer) stop() {
	_ = p.admin.Close() // The server goes anyway.
	p.server.Close()
}

// create ends with a checkpoint, so that no run pays for the writes before it.
func (p *postgresServer) create(ctx context.Context, template string) (*database, error) {
	p.databases++
	name := fmt.Sprint("bench", p.databases)
	address, err := url.Parse(p.server.URL())
	if err != nil {
		return nil, err
	}
	create := "CREATE DATABASE " + name + " TEMPLATE " + cmp.Or(template, "template0")
	if err := errors.Join(p.exec(ctx, create), p.exec(ctx, "CHECKPOINT")); err != nil {
		return nil, err
	}
	address.Path, address.RawQuery = name, "sslmode=disable"
	db, err := sql.Open("pgx", address.String())
	return &database{
		name: name, url: address.String(), db: db,
		size: func(ctx context.Context) (bytes int64, err error) {
			err = db.QueryRowContext(ctx, `SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables`).Scan(&bytes)
			return bytes, err
		},
		drop: func(ctx context.Context) error { return p.exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)") },
	}, err
}

func (p *postgresServer) exec(ctx context.Context, statement string) error {
	_, err := p.admin.ExecContext(ctx, statement)
	return err
}
