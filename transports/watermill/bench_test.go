package watermill_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/watermill"
)

// BenchmarkAdapters measures one call of a handler that does nothing.
func BenchmarkAdapters(b *testing.B) {
	native := func(context.Context, *bus.Message) error { return nil }
	nowhere := bus.PublishFunc(func(context.Context, bus.Outgoing) error { return nil })
	results := []*message.Message{bus.NewMessage(nil)}
	publishing := watermill.PublishingHandler(nowhere, "invoices", func(*message.Message) ([]*message.Message, error) { return results, nil })
	adapter := watermill.Middleware(func(next message.HandlerFunc) message.HandlerFunc { return next })
	_, through, _ := adapter(native).Unwrap() // as the router does

	measure := func(name string, handler bus.Handler) {
		b.Run(name, func(b *testing.B) {
			ctx, msg := b.Context(), bus.NewMessage(nil)
			b.ReportAllocs()
			for b.Loop() {
				if err := handler(ctx, msg); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	measure("native", native)
	measure("Handler", watermill.Handler(succeed))
	measure("PublishingHandler", publishing)
	measure("Middleware", through(native))
	measure("Middleware+PublishingHandler", through(publishing))
}

// BenchmarkRoundTrip publishes one message in memory and waits for it.
func BenchmarkRoundTrip(b *testing.B) {
	msg := bus.NewMessage(make([]byte, 256))
	b.Run("native", func(b *testing.B) {
		s, handled, stopped := newScene(b), make(chan struct{}), make(chan error)
		r := router.New(s)
		r.Handle("billing", "orders", func(context.Context, *bus.Message) error {
			handled <- struct{}{}
			return nil
		}, router.Concurrency(1))
		go func() { stopped <- r.Run(b.Context()) }()
		b.Cleanup(func() { assert.NoError(b, <-stopped) })
		<-r.Running()
		b.ReportAllocs()
		for b.Loop() {
			if err := s.Publish(b.Context(), "orders", msg); err != nil {
				b.Fatal(err)
			}
			<-handled
		}
	})
	b.Run("Publisher+Subscriber", func(b *testing.B) {
		s := newScene(b)
		messages := s.orders()
		b.ReportAllocs()
		for b.Loop() {
			if err := s.publisher.Publish("orders", msg); err != nil {
				b.Fatal(err)
			}
			(<-messages).Ack()
		}
	})
}
