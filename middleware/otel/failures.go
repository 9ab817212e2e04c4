package otel

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
)

var errorTypes = []struct {
	err  error
	name string
}{
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{bus.ErrUnroutable, "unroutable"},
	{bus.ErrTooLarge, "too_large"},
	{bus.ErrInvalid, "invalid"},
	{bus.ErrClosed, "closed"},
}

// errorType sorts errors into a few kinds. Their text would make a series of each.
func errorType(err error) attribute.KeyValue {
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	return semconv.ErrorTypeOther
}

func markFailed(span trace.Span, err error) {
	if span.IsRecording() {
		span.SetAttributes(errorType(err))
		span.SetStatus(codes.Error, exportable(err.Error()))
	}
}

// exportable repairs text that is not UTF-8, for which OTLP drops a whole batch of spans.
func exportable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
