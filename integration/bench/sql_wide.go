package main

import (
	"context"
	"database/sql"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/outbox"
)

// sqlWideRows time what only a SQL backend has.
func sqlWideRows(b backend) []row {
	return []row{
		latencyRow(b, "latency-apart", "Publish to handler, from a transport apart", reprise(b, setting{apply: publishApart})).
			with(func(r *row) { r.rounds = 3 }),
		featureRow(b, "outbox", "The outbox, forwarding to memory", 30_000, setting{apply: throughOutbox}),
		wideRow(b, "inbox", "The inbox; each handler inserts a row", 4_000, consuming{},
			reprise(b, inserting(sqlTransport.Inbox)), reprise(b, inserting(inOwnTx)).asControl("a transaction of the handler's own", nil)),
	}
}

// publishApart keeps the consumer from hearing of a publish within the process.
func publishApart(ctx context.Context, c *repriseClient) (err error) {
	c.publisher, err = c.run.open(ctx, c.url)
	return err
}

func throughOutbox(ctx context.Context, c *repriseClient) error {
	destination := memory.New()
	box, err := outbox.New(ctx, c.transport, outbox.Config{Destination: destination})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	var forwarder errgroup.Group
	forwarder.Go(func() error { return box.Run(running) })
	c.run.atEnd(func() error {
		stop()
		return errors.Join(forwarder.Wait(), destination.Close(ctx))
	})
	c.transport, c.publisher = destination, box
	return nil
}

type txHandler = func(context.Context, *sql.Tx, *bus.Message) error

type sqlTransport interface {
	DB() *sql.DB
	Inbox(txHandler) bus.Handler
}

// inserting has the handler insert each message's ID, in a transaction that transact provides.
func inserting(transact func(sqlTransport, txHandler) bus.Handler) setting {
	return setting{apply: func(ctx context.Context, c *repriseClient) error {
		store := c.transport.(sqlTransport)
		c.route = func(r *router.Router, g bus.Group, handle handler) {
			r.Handle(g.Name, g.Patterns[0], transact(store, func(ctx context.Context, tx *sql.Tx, msg *bus.Message) error {
				if _, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, msg.UUID); err != nil {
					return err
				}
				return handle(fromWatermill(msg))
			}))
		}
		_, err := store.DB().ExecContext(ctx, `CREATE TABLE effects (id text)`)
		return err
	}}
}

func inOwnTx(store sqlTransport, handle txHandler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		tx, err := store.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		if err := handle(ctx, tx, msg); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
}
