package bus_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/memory"
)

func ExampleOpen() {
	ctx := context.Background()
	t, err := bus.Open(ctx, "memory://")
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close(ctx)

	// No group has been declared, so the message has nowhere to go.
	err = t.Publish(ctx, "order.placed", bus.NewMessage([]byte("order 42")))
	fmt.Println(errors.Is(err, bus.ErrUnroutable))
	fmt.Println(err)
	// Output:
	// true
	// publish to "order.placed": no group takes this topic
}

func ExampleMatch() {
	fmt.Println(bus.Match("order.*", "order.placed"))
	fmt.Println(bus.Match("order.*", "order.eu.placed"))
	fmt.Println(bus.Match("order.#", "order.eu.placed"))
	fmt.Println(bus.Match("order.#", "order"))
	// Output:
	// true
	// false
	// true
	// true
}
