package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	xrate "golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
)

// featureRows time, in memory, what costs the same on any transport.
func featureRows() (rows []row) {
	inner := func(wrap func() bus.Middleware) setting {
		return set("", func(c *repriseClient) { c.options = append(c.options, router.Use(wrap())) })
	}
	add := func(name, title string, feature setting) {
		rows = append(rows, featureRow(inProcess{}, name, title, 200_000, feature))
	}
	add("typed", "A typed JSON topic", set("", typed))
	add("timeout", "Timeout", inner(func() bus.Middleware { return middleware.Timeout(time.Second) }))
	add("quick", "Retry with Quick", inner(func() bus.Middleware { return middleware.Retry(middleware.Delays(time.Second), middleware.Quick(2, 0)) }))
	add("log", "Log", inner(func() bus.Middleware { return middleware.Log(slog.New(slog.NewJSONHandler(io.Discard, nil))) }))
	add("rate-limit", "RateLimit", inner(func() bus.Middleware { return middleware.RateLimit(xrate.NewLimiter(1e12, 1e9)) }))
	add("breaker", "CircuitBreaker", inner(func() bus.Middleware { return middleware.CircuitBreaker(gobreaker.Settings{}) }))
	add("deduplicate", "Deduplicate", inner(func() bus.Middleware { return middleware.Deduplicate(middleware.RememberLast(100_000)) }))
	add("correlate", "Correlate", set("", func(c *repriseClient) { c.publisher = bus.Intercept(c.publisher, middleware.Correlate) }))
	add("otel", "OpenTelemetry, every span sampled", setting{apply: telemetry})
	return rows
}

// telemetry uses the SDK, with no exporter.
func telemetry(_ context.Context, c *repriseClient) error {
	t, err := otel.New(otel.Config{
		TracerProvider: sdktrace.NewTracerProvider(),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	})
	if err == nil {
		c.publisher, c.outer = bus.Intercept(c.publisher, t.Send), []bus.Middleware{t.Process}
	}
	return err
}

func typed(c *repriseClient) {
	type order struct{ ID, Note string }
	orders := bus.NewTopic[order](topic)
	c.send = func(ctx context.Context, _ string, msgs []message) error {
		values := make([]order, len(msgs))
		for i, msg := range msgs {
			values[i] = order{msg.id, string(msg.payload)}
		}
		return orders.Publish(ctx, c.publisher, values...)
	}
	c.route = func(r *router.Router, g bus.Group, handle handler) {
		router.On(r, g.Name, orders, func(_ context.Context, o order) error { return handle(message{id: o.ID, payload: []byte(o.Note)}) })
	}
}

// fanOut gives every message to n groups.
func fanOut(n int) setting {
	return set("", func(c *repriseClient) {
		c.run.copies, c.groups = n, nil
		copyOf := map[string]int{}
		for i := range n {
			c.groups = append(c.groups, bus.Group{Name: fmt.Sprint(group, i), Patterns: onlyGroup.Patterns})
			copyOf[c.groups[i].Name] = i
		}
		route := c.route
		c.route = func(r *router.Router, g bus.Group, handle handler) {
			which := copyOf[g.Name]
			route(r, g, func(msg message) error {
				msg.copy = which
				return handle(msg)
			})
		}
	})
}

// topics sends each call to the next of n topics.
func topics(n int) setting {
	return set("", func(c *repriseClient) {
		var calls atomic.Int64
		send := c.send
		c.send = func(ctx context.Context, _ string, msgs []message) error {
			return send(ctx, numberedTopic(int(calls.Add(1))%n), msgs)
		}
	})
}

func numberedTopic(i int) string { return "order.t" + strconv.Itoa(i) }

// ownTopics is topics, with a group for each.
func ownTopics(n int) setting {
	return setting{apply: func(ctx context.Context, c *repriseClient) error {
		c.groups = nil
		for i := range n {
			c.groups = append(c.groups, bus.Group{Name: fmt.Sprint(group, i), Patterns: []string{numberedTopic(i)}})
		}
		return topics(n).apply(ctx, c)
	}}
}

func batches(size int) setting {
	return set("", func(c *repriseClient) {
		c.route = func(r *router.Router, g bus.Group, handle handler) {
			r.HandleBatch(g.Name, g.Patterns[0], size, 10*time.Millisecond, func(_ context.Context, msgs []*bus.Message) []error {
				results := make([]error, len(msgs))
				for i, msg := range msgs {
					results[i] = handle(fromWatermill(msg))
				}
				return results
			})
		}
	})
}

// ordered gives each message the next of so many keys.
func ordered(keys int) setting {
	return set("", func(c *repriseClient) {
		var sent atomic.Int64
		c.groups[0].Ordered, c.options = true, append(c.options, router.Ordered())
		c.send = func(ctx context.Context, topic string, msgs []message) error {
			keyed := toWatermill(msgs)
			for _, msg := range keyed {
				bus.SetKey(msg, strconv.Itoa(int(sent.Add(1))%keys))
			}
			return c.publisher.Publish(ctx, topic, keyed...)
		}
	})
}

func delayed(delay time.Duration) setting {
	return set("", func(c *repriseClient) {
		c.send = func(ctx context.Context, topic string, msgs []message) error {
			return c.publisher.PublishAfter(ctx, delay, topic, toWatermill(msgs)...)
		}
	})
}
