package outbox_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/outbox"
	"github.com/reprisebus/reprise/transports/sqlite"
)

// A message is stored in the caller's transaction, and forwarded once that commits.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	store, err := sqlite.New(ctx, "sqlite://"+filepath.Join(dir, "shop.db"), sqlite.Config{})
	check(err)
	defer store.Close(context.Background())

	box, err := outbox.New(ctx, store, outbox.Config{
		// For a broker, this would be outbox.URL("amqp://localhost").
		Destination: bus.PublishFunc(func(_ context.Context, out bus.Outgoing) error {
			fmt.Printf("%s: %s\n", out.Topic, out.Messages[0].Payload)
			stop()
			return nil
		}),
		OnEvent: outbox.AfterFailures(5, func(e outbox.Event) { log.Println(e.Endpoint, e.Failures, e.Err) }),
	})
	check(err)

	tx, err := store.DB().BeginTx(ctx, nil)
	check(err)
	check(box.Through(store.InTx(tx)).Publish(ctx, "order.placed", bus.NewMessage([]byte("order 1"))))
	check(tx.Commit())

	check(box.Run(ctx))
	// Output: order.placed: order 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
