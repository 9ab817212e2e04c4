package otel

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
)

const (
	attemptKey = attribute.Key("reprise.attempt")
	outcomeKey = attribute.Key("reprise.outcome")
)

var errAborted = errors.New("the handler ended its goroutine without returning")

// Process is a [bus.Middleware]. It gives each delivery a span, as a child of
// the span that sent the message, and measures it.
//
// Wherever it is listed, the router puts it [bus.Outermost]. So it reports what the
// router does, also with a message that never reaches the handler.
func (t *Telemetry) Process(next bus.Handler) bus.Handler { return bus.Outermost.Wrap(t.process, next) }

func (t *Telemetry) process(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) (err error) {
		info := bus.InfoFrom(ctx)
		labels, first := t.labels.of(flow{process, info.Group, info.Topic})
		if first { // A series that starts at 1 shows no increase, so an alert would miss it.
			t.metrics.retries.Add(ctx, 0, labels.add...)
			t.metrics.deadLetters.Add(ctx, 0, labels.add...)
		}
		ctx, span := t.resumeTrace(ctx, labels, msg)
		if span.IsRecording() {
			span.SetAttributes(
				semconv.MessagingDestinationName(exportable(info.Topic)),
				semconv.MessagingMessageID(exportable(msg.UUID)),
				attemptKey.Int(info.Attempt),
			)
		}

		began := time.Now()
		t.metrics.consumed.Add(ctx, 1, labels.add...)
		if info.Attempt > 1 && !info.Due.IsZero() {
			t.metrics.lateness.Record(ctx, max(began.Sub(info.Due), 0).Seconds(), labels.record...)
		}

		err = errAborted // If next never returns, the router makes a dead letter.
		defer func() { t.finish(ctx, span, labels, time.Since(began), err) }()
		return next(ctx, msg)
	}
}

// resumeTrace starts a span in the message's trace, or in a new one. A span that
// is already in ctx is only linked: it may be the one that Run was called under,
// and would gather all messages into one endless trace.
func (t *Telemetry) resumeTrace(ctx context.Context, labels *labels, msg *bus.Message) (context.Context, trace.Span) {
	opts := labels.span
	if ambient := trace.LinkFromContext(ctx); ambient.SpanContext.IsValid() {
		opts = append(slices.Clip(opts), trace.WithLinks(ambient))
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return t.tracer.Start(t.propagator.Extract(ctx, propagation.MapCarrier(msg.Metadata)), labels.spanName, opts...)
}

func (t *Telemetry) finish(ctx context.Context, span trace.Span, labels *labels, took time.Duration, err error) {
	defer span.End()
	verdict := bus.VerdictOf(err)
	result := outcomes[verdict.Outcome]
	if verdict.Outcome == bus.Failed && errors.Is(err, bus.ErrShutdown) {
		result = released
	}
	if span.IsRecording() {
		span.SetAttributes(outcomeKey.String(result))
		if verdict.Delay > 0 {
			span.SetAttributes(delayKey.Float64(verdict.Delay.Seconds()))
		}
	}
	switch result {
	case retried:
		t.metrics.retries.Add(ctx, 1, labels.add...)
	case deadLetter:
		t.metrics.deadLetters.Add(ctx, 1, labels.add...)
	default:
		t.metrics.processDuration.Record(ctx, took.Seconds(), labels.record...)
		return
	}
	markFailed(span, err)
	t.metrics.processDuration.Record(ctx, took.Seconds(), labels.failedWith(err))
}

const (
	retried    = "retried"
	deadLetter = "dead_letter"
	released   = "released"
)

// outcomes are the values of outcomeKey, beside released.
var outcomes = [...]string{
	bus.Succeeded: "acknowledged",
	bus.Failed:    deadLetter,
	bus.Rejected:  deadLetter,
	bus.Retried:   retried,
	bus.Snoozed:   "snoozed",
	bus.Paused:    "paused",
}
