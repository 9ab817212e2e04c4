package main

import (
	"context"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/outbox"
	"github.com/reprisebus/reprise/transports/sqlite"
)

type order struct {
	Number   int
	Customer string
	Quantity int
}

// Each customer's orders arrive in the order in which they were saved.
var orderSaved = bus.NewTopic[order]("demo.order.saved").WithKey(func(o order) string { return o.Customer })

// A shop keeps its orders in the same database as its outbox.
type shop struct {
	store  *sqlite.Transport
	outbox *outbox.Outbox
}

func openShop(ctx context.Context, store *sqlite.Transport, box *outbox.Outbox) (*shop, error) {
	_, err := store.DB().ExecContext(ctx,
		`CREATE TABLE orders (number INTEGER PRIMARY KEY, customer TEXT, quantity INTEGER CHECK (quantity > 0))`)
	return &shop{store, box}, err
}

// place publishes and saves an order, or does neither.
func (s *shop) place(ctx context.Context, o order) error {
	tx, err := s.store.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()

	if err := orderSaved.Publish(ctx, s.outbox.Through(s.store.InTx(tx)), o); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?, ?)`, o.Number, o.Customer, o.Quantity); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *shop) count(ctx context.Context) (orders int, err error) {
	err = s.store.DB().QueryRowContext(ctx, `SELECT count(*) FROM orders`).Scan(&orders)
	return orders, err
}
