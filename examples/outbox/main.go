// Command outbox saves orders and publishes them in one transaction, and carries on
// while the broker is down. The outage is simulated, between the outbox and the broker.
//
//	go run ./examples/outbox
//	REPRISE_URL=amqp://localhost go run ./examples/outbox
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/all"
	"github.com/reprisebus/reprise/transports/outbox"
	"github.com/reprisebus/reprise/transports/sqlite"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, cmp.Or(os.Getenv("REPRISE_URL"), "memory://"))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "outbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, url string) error {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.New(ctx, "sqlite://"+filepath.Join(dir, "shop.db"), sqlite.Config{})
	if err != nil {
		return err
	}
	defer store.Close(context.WithoutCancel(ctx))

	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	broker, err := bus.Open(connecting, url)
	if err != nil {
		return err
	}
	defer broker.Close(context.WithoutCancel(ctx))

	quiet := slog.New(slog.DiscardHandler) // The timeline tells it all.
	story, link := newStory(out), &link{Transport: broker}
	// A service would say outbox.URL(url), and so could start while the broker is down.
	box, err := outbox.New(ctx, store, outbox.Config{Destination: link, OnEvent: story.onEvent, Logger: quiet})
	if err != nil {
		return err
	}
	shop, err := openShop(ctx, store, box)
	if err != nil {
		return err
	}
	warehouse := router.New(broker, router.Logger(quiet))
	router.On(warehouse, "demo-warehouse", orderSaved, story.ship, router.Ordered())

	// The story ends the others, and one of them that fails ends the story.
	ctx, end := context.WithCancel(ctx)
	defer end()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return box.Run(ctx) })
	tasks.Go(func() error { return warehouse.Run(ctx) })
	if err = await(ctx, warehouse.Running(), 1); err == nil {
		err = story.tell(ctx, shop, link)
	}
	end()
	return errors.Join(tasks.Wait(), err)
}
