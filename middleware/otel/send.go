package otel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
)

// delayKey is a span's delay in seconds: of a scheduled message, a retry or a snooze.
const delayKey = attribute.Key("reprise.delay")

// Send is a [bus.PublishMiddleware]. It gives each call a span, and writes that
// span's context into the messages.
//
// A message that already carries a trace keeps it if ctx has none, so relaying
// messages, as from an outbox, does not cut their traces.
func (t *Telemetry) Send(next bus.PublishFunc) bus.PublishFunc {
	return func(ctx context.Context, out bus.Outgoing) error {
		labels, _ := t.labels.of(flow{operation: send, topic: out.Topic})
		relaying := !trace.SpanContextFromContext(ctx).IsValid()
		ctx, span := t.tracer.Start(ctx, labels.spanName, labels.span...)
		defer span.End()
		if span.IsRecording() {
			describeOutgoing(span, out)
		}
		for _, msg := range out.Messages {
			t.inject(ctx, propagation.MapCarrier(msg.Metadata), relaying)
		}

		began := time.Now()
		err := next(ctx, out)
		if err != nil {
			markFailed(span, err)
		}
		t.measureSend(ctx, labels, len(out.Messages), time.Since(began), err)
		return err
	}
}

func describeOutgoing(span trace.Span, out bus.Outgoing) {
	what := semconv.MessagingBatchMessageCount(len(out.Messages))
	if len(out.Messages) == 1 {
		what = semconv.MessagingMessageID(exportable(out.Messages[0].UUID))
	}
	span.SetAttributes(semconv.MessagingDestinationName(exportable(out.Topic)), what)
	if out.Scheduled {
		span.SetAttributes(delayKey.Float64(out.Delay.Seconds()))
	}
}

func (t *Telemetry) inject(ctx context.Context, metadata propagation.MapCarrier, relaying bool) {
	if len(metadata) > 0 && trace.SpanContextFromContext(t.propagator.Extract(context.Background(), metadata)).IsValid() {
		if relaying {
			return
		}
		for _, field := range t.propagator.Fields() { // Inject would leave those for which ctx has no value.
			delete(metadata, field)
		}
	}
	t.propagator.Inject(ctx, metadata)
}

func (t *Telemetry) measureSend(ctx context.Context, labels *labels, total int, took time.Duration, err error) {
	if err == nil {
		t.metrics.sendDuration.Record(ctx, took.Seconds(), labels.record...)
		t.metrics.sent.Add(ctx, int64(total), labels.add...)
		return
	}
	failed, failure := total, labels.failedWith(err)
	if partial, ok := errors.AsType[*bus.PublishError](err); ok && len(partial.Failed) < total {
		failed = len(partial.Failed)
		t.metrics.sent.Add(ctx, int64(total-failed), labels.add...)
	}
	t.metrics.sendDuration.Record(ctx, took.Seconds(), failure)
	t.metrics.sent.Add(ctx, int64(failed), failure)
}
