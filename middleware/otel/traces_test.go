package otel_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
)

const foreignTrace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestOneTraceHoldsThePublishEveryAttemptAndTheReplay(t *testing.T) {
	withService(t, otel.Config{System: "rabbitmq"}, func(s *service) {
		calls := 0
		s.router.Use(middleware.Retry(middleware.Delays(time.Second)))
		s.router.Handle("billing", "order.placed", func(ctx context.Context, _ *bus.Message) error {
			if calls++; calls <= 2 {
				return errors.New("the bank is busy \xff")
			}
			return s.publisher.Publish(ctx, "order.paid", bus.NewMessage(nil))
		})
		s.router.Handle("shipping", "order.paid", succeed)
		s.run(s.Context())

		ctx, checkout := s.tracer.Start(s.Context(), "checkout")
		msg := bus.NewMessage(nil)
		require.NoError(s, s.publisher.Publish(ctx, "order.placed", msg))
		settle()
		_, err := s.transport.Replay(s.Context(), "billing", bus.All())
		require.NoError(s, err)
		settle()

		require.Len(s, s.spans.Ended(), 6)
		for _, span := range s.spans.Ended() {
			assert.Equal(s, checkout.SpanContext().TraceID(), span.SpanContext().TraceID(), span.Name())
		}
		sent, attempts := s.spansNamed("send order.placed")[0], s.spansNamed("process order.placed")
		var story []string
		for _, span := range attempts {
			assert.Equal(s, sent.SpanContext().SpanID(), span.Parent().SpanID())
			attrs := attributesOf(span.Attributes())
			story = append(story, attrs["reprise.attempt"]+" "+attrs["reprise.outcome"])
		}
		assert.Equal(s, []string{"1 retried", "2 dead_letter", "1 acknowledged"}, story)
		assert.Equal(s, attempts[2].SpanContext(), s.spansNamed("send order.paid")[0].Parent())
		assert.Equal(s, trace.SpanKindProducer, sent.SpanKind())
		assert.Equal(s, trace.SpanKindConsumer, attempts[0].SpanKind())
		assert.Equal(s, codes.Error, attempts[0].Status().Code)
		assert.Equal(s, "the bank is busy \uFFFD", attempts[0].Status().Description)
		assert.Equal(s, map[string]string{
			"messaging.system.name":         "rabbitmq",
			"messaging.operation.name":      "process",
			"messaging.operation.type":      "process",
			"messaging.destination.name":    "order.placed",
			"messaging.consumer.group.name": "billing",
			"messaging.message.id":          msg.UUID,
			"error.type":                    "_OTHER",
			"reprise.attempt":               "1",
			"reprise.outcome":               "retried",
			"reprise.delay":                 "1",
		}, attributesOf(attempts[0].Attributes()))
		assert.Empty(s, msg.Metadata, "the caller's message was changed")
	})
}

func TestScheduledBatchCarriesTraceAndBaggage(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Handle("email", "reminder", func(ctx context.Context, _ *bus.Message) error {
			assert.Equal(s, "acme", baggage.FromContext(ctx).Member("tenant").Value())
			return nil
		})
		s.run(s.Context())
		bag, err := baggage.Parse("tenant=acme")
		require.NoError(s, err)
		ctx := baggage.ContextWithBaggage(s.Context(), bag)
		require.NoError(s, s.publisher.PublishAfter(ctx, time.Minute, "reminder", bus.NewMessage(nil), bus.NewMessage(nil)))
		settle()

		sent, processed := s.spansNamed("send reminder")[0], s.spansNamed("process reminder")
		assert.Subset(s, attributesOf(sent.Attributes()), map[string]string{"messaging.batch.message_count": "2", "reprise.delay": "60"})
		require.Len(s, processed, 2)
		for _, span := range processed {
			assert.Equal(s, sent.SpanContext().SpanID(), span.Parent().SpanID())
		}
	})
}

func TestMessageWithNoUsableTraceStartsItsOwn(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Handle("billing", "order", succeed)
		ctx, startup := s.tracer.Start(s.Context(), "startup")
		s.run(ctx)
		garbled := bus.NewMessage(nil)
		garbled.Metadata.Set("traceparent", "nonsense")
		require.NoError(s, s.transport.Publish(ctx, "order", bus.NewMessage(nil), garbled))
		settle()

		require.Len(s, s.spans.Ended(), 2)
		for _, span := range s.spans.Ended() {
			assert.False(s, span.Parent().IsValid())
			assert.Equal(s, startup.SpanContext(), span.Links()[0].SpanContext)
		}
	})
}

// metadataSent returns the metadata that Send gives a message that has a trace already.
func (s *service) metadataSent(ctx context.Context) (metadata map[string]string) {
	sink := bus.PublishFunc(func(_ context.Context, out bus.Outgoing) error {
		metadata = out.Messages[0].Metadata
		return nil
	})
	msg := &bus.Message{UUID: "1", Metadata: map[string]string{"traceparent": foreignTrace, "tracestate": "old=1"}}
	require.NoError(s, bus.Intercept(sink, s.telemetry.Send).Publish(ctx, "order", msg))
	return metadata
}

func TestRelayedMessageKeepsItsTraceUnlessTheCallerHasOne(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		assert.Equal(s, map[string]string{"traceparent": foreignTrace, "tracestate": "old=1"}, s.metadataSent(s.Context()))

		ctx, span := s.tracer.Start(s.Context(), "caller")
		metadata := s.metadataSent(ctx)
		assert.Contains(s, metadata["traceparent"], span.SpanContext().TraceID().String())
		assert.NotContains(s, metadata, "tracestate")
	})
}

func TestChosenPropagatorReplacesTheDefault(t *testing.T) {
	writesNoTrace := func(s *service) {
		ctx, _ := s.tracer.Start(s.Context(), "caller")
		assert.Equal(s, foreignTrace, s.metadataSent(ctx)["traceparent"])
	}
	withService(t, otel.Config{Propagator: propagation.Baggage{}}, writesNoTrace)

	global.SetTextMapPropagator(propagation.Baggage{})
	defer global.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	withService(t, otel.Config{}, writesNoTrace)
}
