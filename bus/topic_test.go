package bus_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

type Order struct {
	Customer string   `json:"customer"`
	Total    float64  `json:"total"`
	Items    []string `json:"items,omitempty"`
}

var OrderPlaced = bus.NewTopic[Order]("order.placed").WithKey(func(o Order) string { return o.Customer })

func recording(calls *[]bus.Outgoing) bus.Publisher {
	return bus.PublishFunc(func(_ context.Context, out bus.Outgoing) error {
		*calls = append(*calls, out)
		return nil
	})
}

func TestATypedTopicPublishesJSONWithItsKeyOrNothing(t *testing.T) {
	var calls []bus.Outgoing
	require.NoError(t, OrderPlaced.PublishAfter(t.Context(), recording(&calls), time.Hour, Order{Customer: "ada", Total: 9.5}))
	require.ErrorContains(t, OrderPlaced.Publish(t.Context(), recording(&calls), Order{}, Order{Total: math.NaN()}), "encode bus_test.Order")

	require.Len(t, calls, 1)
	assert.Equal(t, bus.Outgoing{Topic: "order.placed", Messages: calls[0].Messages, Scheduled: true, Delay: time.Hour}, calls[0])
	assert.JSONEq(t, `{"customer": "ada", "total": 9.5}`, string(calls[0].Messages[0].Payload))
	assert.Equal(t, "ada", bus.KeyOf(calls[0].Messages[0]))
}

func TestAPayloadThatDoesNotDecodeIsPermanentAndSaysWhy(t *testing.T) {
	handler := OrderPlaced.Handler(func(context.Context, Order) error { return assert.AnError })
	err := handler(t.Context(), bus.NewMessage([]byte(`{"total": "nine"}`)))
	assert.Equal(t, bus.Rejected, bus.VerdictOf(err).Outcome)
	assert.ErrorContains(t, err, `decode bus_test.Order from "order.placed": json: cannot unmarshal string`)
}

func TestPublishMiddlewareRunsOutermostFirstOnCopies(t *testing.T) {
	stamp := func(mark string) bus.PublishMiddleware {
		return func(next bus.PublishFunc) bus.PublishFunc {
			return func(ctx context.Context, out bus.Outgoing) error {
				out.Messages[0].Metadata["path"] += mark
				return next(ctx, out)
			}
		}
	}
	var calls []bus.Outgoing
	msg := bus.NewMessage(nil)
	require.NoError(t, bus.Intercept(recording(&calls), stamp("a"), stamp("b")).PublishAfter(t.Context(), 0, "order.placed", msg))
	assert.Equal(t, "ab", calls[0].Messages[0].Metadata["path"])
	assert.True(t, calls[0].Scheduled)
	assert.Empty(t, msg.Metadata)
}

func ExampleTopic() {
	msg, _ := OrderPlaced.Encode(Order{Customer: "ada", Total: 9.5}) // Publish does this.
	fmt.Printf("%s has the key %s\n", msg.Payload, bus.KeyOf(msg))

	handler := OrderPlaced.Handler(func(_ context.Context, o Order) error { // router.On does this.
		fmt.Println("charging", o.Customer, o.Total)
		return nil
	})
	_ = handler(context.Background(), msg)
	// Output:
	// {"customer":"ada","total":9.5} has the key ada
	// charging ada 9.5
}

// BenchmarkTypedHandling compares a typed handler with one that decodes by hand.
func BenchmarkTypedHandling(b *testing.B) {
	msg, err := OrderPlaced.Encode(Order{Customer: "ada", Total: 9.5, Items: []string{"tea", "scones"}})
	require.NoError(b, err)
	charge := func(context.Context, Order) error { return nil }
	run := func(name string, handler bus.Handler) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := handler(b.Context(), msg); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("Typed", OrderPlaced.Handler(charge))
	run("BytesAndJSON", func(ctx context.Context, msg *bus.Message) error {
		var o Order
		if err := json.Unmarshal(msg.Payload, &o); err != nil {
			return err
		}
		return charge(ctx, o)
	})
}
