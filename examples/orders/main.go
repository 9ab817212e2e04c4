// Command orders shows a message's whole life. Billing and email both take
// each order. Some payments fail and are retried after 1 s, 2 s and 4 s; one
// keeps failing, becomes a dead letter, and is replayed.
//
//	go run ./examples/orders
//	REPRISE_URL=amqp://localhost go run ./examples/orders -n 50000
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/all"
)

// These are not a real service's names, whatever bus REPRISE_URL leads to.
const (
	billing     = "demo-billing"
	email       = "demo-email"
	orderPlaced = "demo.order.placed"
)

func main() {
	n := flag.Int("n", 5, "how many orders to place")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, cmp.Or(os.Getenv("REPRISE_URL"), "memory://"), *n)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, url string, orders int) (err error) {
	if orders < 1 {
		return errors.New("-n must be at least 1")
	}
	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	t, err := bus.Open(connecting, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(context.WithoutCancel(ctx))) }()

	shop := newShop(out, orders)
	r := router.New(t, router.Logger(slog.New(slog.DiscardHandler))) // The timeline tells it all.
	r.Use(middleware.Retry(
		middleware.Delays(time.Second, 2*time.Second, 4*time.Second),
		middleware.OnRetry(shop.willRetry),
		middleware.OnGiveUp(shop.gaveUp),
	))
	r.Handle(billing, orderPlaced, shop.handler(shop.charge))
	r.Handle(email, orderPlaced, shop.handler(shop.confirm))

	// The story ends the router, and a router that fails ends the story.
	ctx, end := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer end()
		stopped <- r.Run(ctx)
	}()
	if err = await(ctx, r.Running()); err == nil {
		err = tell(ctx, t, shop)
	}
	end()
	return cmp.Or(<-stopped, err)
}

// tell places the orders and sees every one of them through.
func tell(ctx context.Context, t bus.Transport, shop *shop) error {
	for batch := range shop.orders() {
		if err := t.Publish(ctx, orderPlaced, batch...); err != nil {
			return err
		}
	}
	if err := await(ctx, shop.tried.done); err != nil {
		return err
	}
	shop.reportRate()

	letter, err := awaitDeadLetter(ctx, t, shop)
	if err != nil {
		return err
	}
	shop.say("operator", "finds a dead letter on %s after %d attempts: %s", letter.Topic, letter.Attempts, letter.Error)
	shop.say("operator", "fixes the account and replays it")
	shop.accountFixed.Store(true)
	if _, err := t.Replay(ctx, billing, bus.ByID(letter.Message.UUID)); err != nil {
		return err
	}

	if err := await(ctx, shop.finished.done); err != nil {
		return err
	}
	shop.say("shop", "all %d orders are charged and confirmed", shop.size)
	return nil
}

// awaitDeadLetter polls, because the letter is stored just after the hook that announces it.
func awaitDeadLetter(ctx context.Context, t bus.Transport, shop *shop) (bus.DeadLetter, error) {
	select {
	case id := <-shop.givenUp:
		for {
			for letter, err := range t.DeadLetters(ctx, billing, bus.ByID(id)) {
				return letter, err
			}
			time.Sleep(10 * time.Millisecond)
		}
	case <-ctx.Done():
		return bus.DeadLetter{}, ctx.Err()
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
