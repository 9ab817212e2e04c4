// Command protobuf sends protocol buffers over a typed topic. One payload is not
// protobuf, and becomes a dead letter at once although the route has retries.
//
//	go run ./examples/protobuf
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/examples/protobuf/shoppb"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

var orderPlaced = bus.NewTopic[*shoppb.OrderPlaced]("order.placed").WithCodec(protoCodec[*shoppb.OrderPlaced]{})

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "protobuf:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	t := memory.New()
	defer func() { err = errors.Join(err, t.Close(ctx)) }()

	r := router.New(t, router.Logger(slog.New(slog.DiscardHandler))) // The dead letter is printed below.
	r.Use(middleware.Retry(middleware.Delays(time.Second, 2*time.Second, 4*time.Second)))
	router.On(r, "billing", orderPlaced, func(_ context.Context, order *shoppb.OrderPlaced) error {
		fmt.Fprintf(out, "charged %d cents for order %s\n", order.GetTotalCents(), order.GetOrderId())
		return nil
	})

	if err := t.Declare(ctx, bus.Group{Name: "billing", Patterns: []string{orderPlaced.Name()}}); err != nil {
		return err
	}
	if err := orderPlaced.Publish(ctx, t, &shoppb.OrderPlaced{OrderId: "A-42", TotalCents: 1999}); err != nil {
		return err
	}
	if err := t.Publish(ctx, orderPlaced.Name(), bus.NewMessage([]byte(`{"order_id": "A-43"}`))); err != nil {
		return err
	}
	if _, err := r.PullAll(ctx); err != nil {
		return err
	}

	for letter, err := range t.DeadLetters(ctx, "billing") {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "dead letter at attempt %d: %s\n", letter.Attempts, letter.Error)
	}
	return nil
}
