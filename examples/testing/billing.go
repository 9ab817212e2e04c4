// Package billing is a small service, here for the sake of its tests. They need
// no broker and take milliseconds:
//
//	go test -v ./examples/testing
package billing

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// An Order is something to be paid for.
type Order struct {
	ID       string `json:"id"`
	Cents    int    `json:"cents"`
	Currency string `json:"currency"`
}

// The service takes placed orders and announces paid ones.
var (
	OrderPlaced = bus.NewTopic[Order]("order.placed")
	OrderPaid   = bus.NewTopic[Order]("order.paid")
)

// A Bank takes payments. It charges once for each key, however often it is asked.
type Bank interface {
	Charge(ctx context.Context, key string, cents int, currency string) error
}

// Register adds the service to a router. Production and the tests share it.
func Register(r *router.Router, publisher bus.Publisher, bank Bank) {
	s := service{publisher, bank}
	retry := middleware.Retry(middleware.Delays(time.Second, 2*time.Second, 4*time.Second))
	router.On(r, "billing", OrderPlaced, s.charge, router.Use(retry))
}

type service struct {
	publisher bus.Publisher
	bank      Bank
}

// charge may run more than once for an order. So the order's ID keys the payment,
// and gives the announcement an ID by which its readers can drop repeats.
func (s service) charge(ctx context.Context, order Order) error {
	order.Currency = strings.ToUpper(order.Currency) // Some clients send "eur", which the bank refuses.
	if err := s.bank.Charge(ctx, order.ID, order.Cents, order.Currency); err != nil {
		return fmt.Errorf("charge order %s: %w", order.ID, err)
	}
	paid, err := OrderPaid.Encode(order)
	if err != nil {
		return err
	}
	paid.UUID = "paid-" + order.ID
	return s.publisher.Publish(ctx, OrderPaid.Name(), paid)
}
