package watermill_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/watermill"
)

// GoChannel stands in for Kafka or SQS here, and memory for a SQL store.
func ExampleNew() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	pubSub, store := gochannel.NewGoChannel(gochannel.Config{}, nil), memory.New()
	defer store.Close(context.Background())

	t, err := watermill.New(ctx, watermill.Config{
		Publisher:  pubSub,
		Subscriber: func(string) (message.Subscriber, error) { return pubSub, nil },
		Store:      store,
		Unroutable: bus.DropUnroutable,
	})
	check(err)
	defer t.Close(context.Background())

	r := router.New(t)
	r.Use(middleware.Retry(middleware.Delays(10*time.Millisecond, 20*time.Millisecond)))
	r.Handle("billing", "orders", func(ctx context.Context, msg *bus.Message) error {
		attempt := bus.InfoFrom(ctx).Attempt
		fmt.Printf("%s, attempt %d\n", msg.Payload, attempt)
		if attempt < 3 {
			return errors.New("the bank is down")
		}
		stop()
		return nil
	})
	go func() {
		<-r.Running()
		check(pubSub.Publish("orders", message.NewMessage("1", []byte("book"))))
	}()
	check(r.Run(ctx))
	// Output:
	// book, attempt 1
	// book, attempt 2
	// book, attempt 3
}

func ExamplePublisher() {
	ctx, t := context.Background(), memory.New()
	defer t.Close(ctx)
	publisher := watermill.NewPublisher(t, watermill.PublisherConfig{})

	err := publisher.Publish("orders", message.NewMessage("", []byte("book")))
	fmt.Println("unroutable:", errors.Is(err, bus.ErrUnroutable))

	check(t.Declare(ctx, bus.Group{Name: "billing", Patterns: []string{"orders"}}))
	fmt.Println("error:", publisher.Publish("orders", message.NewMessage("", []byte("book"))))
	// Output:
	// unroutable: true
	// error: <nil>
}

func ExampleSubscriber() {
	ctx, t := context.Background(), memory.New()
	defer t.Close(ctx)
	subscriber, err := watermill.NewSubscriber(t, watermill.SubscriberConfig{ConsumerGroup: "billing"})
	check(err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(ctx, "orders")
	check(err)
	check(t.Publish(ctx, "orders", bus.NewMessage([]byte("book"))))

	(<-messages).Nack()
	msg := <-messages
	info := bus.InfoFrom(msg.Context())
	fmt.Printf("%s: attempt %d in %s\n", msg.Payload, info.Attempt, info.Group)
	msg.Ack()
	// Output: book: attempt 2 in orders@billing
}

func ExampleHandler() {
	t := memory.New()
	r := router.New(t)
	r.Handle("billing", "orders", watermill.Handler(func(msg *message.Message) error {
		fmt.Printf("charging for a %s\n", msg.Payload)
		return nil
	}))
	placeOrder(t, r)
	// Output: charging for a book
}

func ExamplePublishingHandler() {
	t := memory.New()
	r := router.New(t)
	r.Use(watermill.Middleware(wmiddleware.CorrelationID))
	r.Handle("billing", "orders", watermill.PublishingHandler(t, "invoices", func(*message.Message) ([]*message.Message, error) {
		return []*message.Message{message.NewMessage("invoice-1", nil)}, nil
	}))
	r.Handle("mail", "invoices", func(_ context.Context, msg *bus.Message) error {
		fmt.Println(msg.UUID, "belongs to", wmiddleware.MessageCorrelationID(msg))
		return nil
	})
	placeOrder(t, r)
	// Output: invoice-1 belongs to checkout-7
}

func ExampleMiddleware() {
	t := memory.New()
	r := router.New(t)
	r.Use(watermill.Middleware(wmiddleware.Recoverer, wmiddleware.Timeout(time.Minute)))
	r.Handle("billing", "orders", func(ctx context.Context, _ *bus.Message) error {
		_, limited := ctx.Deadline()
		fmt.Println("has a deadline:", limited)
		return nil
	})
	placeOrder(t, r)
	// Output: has a deadline: true
}

// placeOrder publishes one order, runs r until nothing is left, and closes t.
func placeOrder(t bus.Transport, r *router.Router) {
	ctx := context.Background()
	defer t.Close(ctx)
	_, err := r.PullAll(ctx) // declares the groups
	check(err)

	order := bus.NewMessage([]byte("book"))
	wmiddleware.SetCorrelationID("checkout-7", order)
	check(t.Publish(ctx, "orders", order))
	for handled := 1; handled > 0; {
		handled, err = r.PullAll(ctx)
		check(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
