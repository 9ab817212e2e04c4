package router_test

import (
	"context"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

func Example() {
	t := memory.New()
	defer t.Close(context.Background())
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	r := router.New(t)
	r.Handle("billing", "order.*", func(ctx context.Context, msg *bus.Message) error {
		info := bus.InfoFrom(ctx)
		fmt.Printf("%s got %s on %s\n", info.Group, msg.Payload, info.Topic)
		stop() // One message is enough for an example.
		return nil
	}, router.Concurrency(64))

	go func() {
		<-r.Running()
		if err := t.Publish(ctx, "order.placed", bus.NewMessage([]byte("order 42"))); err != nil {
			fmt.Println(err)
		}
	}()
	if err := r.Run(ctx); err != nil {
		fmt.Println(err)
	}
	// Output: billing got order 42 on order.placed
}

// publishAndPull is the examples' main function.
func publishAndPull(r *router.Router, publish func(context.Context) error) {
	ctx := context.Background()
	_, _ = r.PullAll(ctx) // declares the groups
	if err := publish(ctx); err != nil {
		fmt.Println(err)
	}
	if _, err := r.PullAll(ctx); err != nil {
		fmt.Println(err)
	}
}

type Payment struct {
	Account string
	Step    int
}

func ExampleOrdered() {
	payments := bus.NewTopic[Payment]("payment.made").WithKey(func(p Payment) string { return p.Account })
	t := memory.New()
	r := router.New(t)
	router.On(r, "ledger", payments, func(_ context.Context, p Payment) error {
		fmt.Println(p.Account, p.Step)
		return nil
	}, router.Ordered())

	publishAndPull(r, func(ctx context.Context) error {
		return payments.Publish(ctx, t, Payment{"ada", 1}, Payment{"ada", 2}, Payment{"ada", 3})
	})
	// Output:
	// ada 1
	// ada 2
	// ada 3
}

func ExampleRouter_HandleBatch() {
	t := memory.New()
	r := router.New(t)
	r.HandleBatch("search", "product.*", 3, time.Minute, func(_ context.Context, msgs []*bus.Message) []error {
		fmt.Println("indexing", len(msgs), "products")
		return nil // or one result for each
	})
	publishAndPull(r, func(ctx context.Context) error {
		return t.Publish(ctx, "product.changed", bus.NewMessage(nil), bus.NewMessage(nil), bus.NewMessage(nil))
	})
	// Output: indexing 3 products
}

func ExampleRouter_Pause() {
	t := memory.New()
	r := router.New(t)
	r.Handle("email", "order.*", func(context.Context, *bus.Message) error {
		fmt.Println("sent")
		return nil
	})
	_ = r.Pause("email")
	publishAndPull(r, func(ctx context.Context) error { return t.Publish(ctx, "order.placed", bus.NewMessage(nil)) })

	fmt.Println("resuming")
	_ = r.Resume("email")
	_, _ = r.PullAll(context.Background())
	// Output:
	// resuming
	// sent
}
