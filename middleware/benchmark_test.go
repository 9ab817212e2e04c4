package middleware_test

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

// BenchmarkMiddleware measures what each adds to a message that succeeds.
func BenchmarkMiddleware(b *testing.B) {
	ids, schedule := numbers(1<<16), middleware.Delays(time.Second)
	logAt := func(level slog.Level) bus.Middleware {
		return middleware.Log(slog.New(slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{Level: level})))
	}
	for _, c := range []struct {
		name string
		wrap bus.Middleware
	}{
		{"None", func(next bus.Handler) bus.Handler { return next }},
		{"Retry", middleware.Retry(schedule)},
		{"RetryQuick", middleware.Retry(schedule, middleware.Quick(2, 0))},
		{"Timeout", middleware.Timeout(time.Second)},
		{"Log", logAt(slog.LevelInfo)},
		{"LogDebug", logAt(slog.LevelDebug)},
		{"RateLimit", middleware.RateLimit(rate.NewLimiter(1e12, 1e9))},
		{"Deduplicate", middleware.Deduplicate(middleware.RememberLast(len(ids) / 2))},
		{"CircuitBreaker", middleware.CircuitBreaker(gobreaker.Settings{})},
	} {
		b.Run(c.name, func(b *testing.B) {
			handler, msg := c.wrap(succeed), bus.NewMessage(make([]byte, 256))
			ctx := bus.NewContext(b.Context(), bus.Info{Topic: "order.placed", Group: "billing", Attempt: 1}, msg)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				msg.UUID = ids[i%len(ids)]
				if err := handler(ctx, msg); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("Correlate", func(b *testing.B) {
		msg := bus.NewMessage(make([]byte, 256))
		ctx := bus.NewContext(b.Context(), bus.Info{}, msg)
		publisher := bus.Intercept(bus.PublishFunc(func(context.Context, bus.Outgoing) error { return nil }), middleware.Correlate)
		b.ReportAllocs()
		for b.Loop() {
			if err := publisher.Publish(ctx, "order.paid", msg); err != nil {
				b.Fatal(err)
			}
		}
	})
}
