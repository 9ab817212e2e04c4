// Package otel reports traces and metrics to OpenTelemetry, under its messaging
// conventions. A message carries its trace context in its metadata, so one trace
// holds the publish, every attempt, and any replay.
package otel

import (
	"cmp"
	"fmt"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope = "github.com/reprisebus/reprise/middleware/otel"

	defaultSystem    = "reprise"
	defaultMaxTopics = 100
)

// Config says where telemetry goes. The zero value is ready to use.
type Config struct {
	// TracerProvider gets the spans. The default is the global one.
	TracerProvider trace.TracerProvider
	// MeterProvider gets the metrics. The default is the global one.
	MeterProvider metric.MeterProvider
	// Propagator writes and reads the trace context in metadata. The default is the
	// global one if that is set before [New], and else W3C trace context and baggage.
	Propagator propagation.TextMapPropagator

	// System is the value of messaging.system.name, such as "rabbitmq". The default
	// is "reprise".
	System string
	// MaxTopics is how many topics each group, and publishing, names in metrics and
	// span names. Topics first seen after those share the name "_OTHER". The default
	// is 100; a negative value names none.
	MaxTopics int
}

// Telemetry has a middleware for each side: [Telemetry.Send] for publishers and
// [Telemetry.Process] for routers. One serves a whole process.
type Telemetry struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	metrics    *metrics
	labels     *labelCache
}

// New fails only if the meter provider refuses an instrument.
func New(cfg Config) (*Telemetry, error) {
	tracers := cmp.Or(cfg.TracerProvider, global.GetTracerProvider())
	meters := cmp.Or(cfg.MeterProvider, global.GetMeterProvider())
	metrics, err := newMetrics(meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)))
	if err != nil {
		return nil, fmt.Errorf("otel: create the instruments: %w", err)
	}
	if cfg.Propagator == nil {
		cfg.Propagator = defaultPropagator()
	}
	return &Telemetry{
		tracer:     tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: cfg.Propagator,
		metrics:    metrics,
		labels:     newLabelCache(cmp.Or(cfg.System, defaultSystem), cmp.Or(cfg.MaxTopics, defaultMaxTopics)),
	}, nil
}

// defaultPropagator passes over a global propagator that nobody has set, since
// that one propagates nothing and would end every trace at the publish.
func defaultPropagator() propagation.TextMapPropagator {
	if p := global.GetTextMapPropagator(); len(p.Fields()) > 0 {
		return p
	}
	return propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
}
