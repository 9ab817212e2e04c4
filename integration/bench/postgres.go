package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

func (*postgresServer) name() string { return "postgres" }

func (p *postgresServer) bareClient() contender {
	return p.bare("COPY in shared commits; takes 1,000 in a transaction")
}

func (p *postgresServer) site(ctx context.Context, r *run) (string, queue, error) {
	return sqlSite(ctx, r, p)
}

// In every row, commits are synchronous and tables are logged.
func (p *postgresServer) rows() []row {
	return slices.Concat([]row{{
		name: "postgres/consume", title: "consume, empty handler",
		messages: 100_000, work: consuming{}, metric: rate,
		contenders: []contender{
			reprise(p),
			p.river(8, riverWorking),
			p.watermill(2, "a serial cursor with no retries, batches of 5,000").asAside(),
			p.bare(bareTaking),
		},
		targets: []target{{{rate, 4, peer}}},
	}, {
		name: "postgres/publish-64", title: "64 goroutines publish singly",
		messages: 40_000, work: publishing{goroutines: 64, batch: 1}, metric: rate,
		contenders: []contender{
			reprise(p),
			p.river(16, "Insert, on 16 connections"),
			p.watermill(16, "16 connections"),
			p.watermill(64, "64 connections"),
			p.bare(bareSharing),
		},
		targets: []target{{{rate, 2.5, peer}}},
	}, {
		name: "postgres/publish-batch", title: "one goroutine publishes batches of 500",
		messages: 100_000, work: publishing{goroutines: 1, batch: 500}, metric: rate,
		contenders: []contender{
			reprise(p),
			p.river(2, "InsertManyFast"),
			p.watermill(2, "one INSERT for each batch").asAside(),
			p.bare("COPY"),
		},
		targets: []target{{{rate, 2, peer}}},
	},
		waitingRow("postgres/waiting", p),
		scheduledRow("postgres/scheduled", p),
		// Autovacuum comes once a minute, so each half has to see it several times: keep -scale at 1.
		steadyRow("postgres/steady", p, 6*time.Minute),
	}, wideRows(p, 40_000), sqlWideRows(p))
}

// rival gives a contender a pool for each run.
func (p *postgresServer) rival(c contender, conns int32, pending string, open func(context.Context, *run, *pgxpool.Pool) (client, error)) contender {
	return c.onSQL(p, pending, func(ctx context.Context, r *run, d *database) (client, error) {
		pool, err := pgxpool.New(ctx, fmt.Sprint(d.url, "&pool_max_conns=", conns))
		if err != nil {
			return nil, err
		}
		r.atEnd(func() error {
			pool.Close()
			return nil
		})
		if err := connectAll(ctx, pool); err != nil {
			return nil, err
		}
		return open(ctx, r, pool)
	})
}

// connectAll keeps logging in off the clock.
func connectAll(ctx context.Context, pool *pgxpool.Pool) error {
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}

func (p *postgresServer) river(conns int32, setting string) contender {
	c := contender{role: peer, name: "river", setting: setting}
	return p.rival(c, conns, riverPending, func(ctx context.Context, _ *run, pool *pgxpool.Pool) (client, error) {
		return openRiver(ctx, riverpgxv5.New(pool))
	})
}

// watermillPending is the rows past the cursor, since watermill-sql deletes none.
const watermillPending = `"watermill_` + topic + `" WHERE (transaction_id, "offset") > (
	coalesce((SELECT last_processed_transaction_id FROM "watermill_offsets_` + topic + `"), '0'),
	coalesce((SELECT offset_acked FROM "watermill_offsets_` + topic + `"), 0))`

func (p *postgresServer) watermill(conns int32, setting string) contender {
	c := contender{role: peer, name: "watermill", setting: setting}
	return p.rival(c, conns, watermillPending, func(_ context.Context, r *run, pool *pgxpool.Pool) (client, error) {
		db := wsql.BeginnerFromPgx(pool)
		schema := wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 5000, GeneratePayloadType: func(string) string { return "BYTEA" }}
		publisher, err := wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		r.atEnd(publisher.Close)
		subscriber, err := wsql.NewSubscriber(db, wsql.SubscriberConfig{
			ConsumerGroup:  group,
			SchemaAdapter:  schema,
			OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
			PollInterval:   5 * time.Millisecond,
			AckDeadline:    new(time.Duration(0)), // none
		}, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		r.atEnd(subscriber.Close)
		return watermillClient{publisher, subscriber, 1}, subscriber.SubscribeInitialize(topic)
	})
}

func (p *postgresServer) bare(setting string) contender {
	c := contender{role: bare, name: "bare", setting: setting}
	return p.rival(c, 2, "bare", func(ctx context.Context, _ *run, pool *pgxpool.Pool) (client, error) {
		_, err := pool.Exec(ctx, `CREATE TABLE bare (seq bigserial PRIMARY KEY, id text NOT NULL, payload bytea NOT NULL, metadata bytea)`)
		return newBareSQLClient(postgresTable{pool}), err
	})
}

// postgresTable is pgx driven by hand.
type postgresTable struct{ pool *pgxpool.Pool }

func (t postgresTable) insert(ctx context.Context, msgs []message) error {
	rows := pgx.CopyFromSlice(len(msgs), func(i int) ([]any, error) { //nolint:forbidigo // The library fixes the signature.
		return []any{msgs[i].id, msgs[i].payload, packed(msgs[i].metadata)}, nil //nolint:forbidigo // As above.
	})
	_, err := t.pool.CopyFrom(ctx, pgx.Identifier{"bare"}, []string{"id", "payload", "metadata"}, rows)
	return err
}

func (t postgresTable) take(ctx context.Context, handle handler) (taken int, err error) {
	err = pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
		rows, err := tx.Query(ctx, `DELETE FROM bare
			WHERE seq = ANY (ARRAY(SELECT seq FROM bare ORDER BY seq LIMIT $1 FOR UPDATE SKIP LOCKED))
			RETURNING id, payload, metadata`, bareBatch)
		if err != nil {
			return err
		}
		defer rows.Close()
		for ; err == nil && rows.Next(); taken++ {
			err = handleRow(rows.Scan, handle)
		}
		return cmp.Or(err, rows.Err())
	})
	return taken, err
}
