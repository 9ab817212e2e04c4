package router_test

import (
	"context"
	"fmt"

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
