package otel_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

// A service is a router and a publisher that report to the real SDK.
type service struct {
	*testing.T
	telemetry *otel.Telemetry
	transport *memory.Transport
	publisher bus.Publisher
	router    *router.Router
	tracer    trace.Tracer
	spans     *tracetest.SpanRecorder
	reader    *sdkmetric.ManualReader
}

// withService runs a test in virtual time.
// The middleware is listed before Process.
func withService(t *testing.T, cfg otel.Config, test func(s *service), before ...bus.Middleware) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, transport: memory.New(), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		t.Cleanup(func() { assert.NoError(t, s.transport.Close(context.WithoutCancel(t.Context()))) })
		cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
		cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
		var err error
		s.telemetry, err = otel.New(cfg)
		require.NoError(t, err)

		s.tracer = cfg.TracerProvider.Tracer("test")
		s.publisher = bus.Intercept(s.transport, s.telemetry.Send)
		s.router = router.New(s.transport, router.Logger(slog.New(slog.DiscardHandler)))
		s.router.Use(before...)
		s.router.Use(s.telemetry.Process)
		test(s)
	})
}

// run runs the router until ctx ends.
func (s *service) run(ctx context.Context) {
	stopped := make(chan error, 1)
	go func() { stopped <- s.router.Run(ctx) }()
	s.Cleanup(func() { assert.NoError(s, <-stopped) })
	<-s.router.Running()
}

func (s *service) publish(ctx context.Context, topic string) {
	require.NoError(s, s.publisher.Publish(ctx, topic, bus.NewMessage(nil)))
}

// settle lets every retry of these tests happen.
func settle() {
	time.Sleep(time.Hour)
	synctest.Wait()
}

func succeed(context.Context, *bus.Message) error { return nil }

func (s *service) spansNamed(name string) (spans []sdktrace.ReadOnlySpan) {
	for _, span := range s.spans.Ended() {
		if span.Name() == name {
			spans = append(spans, span)
		}
	}
	return spans
}

func attributesOf(attrs []attribute.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, attr := range attrs {
		texts[string(attr.Key)] = attr.Value.String()
	}
	return texts
}

func (s *service) metric(name string) metricdata.Aggregation {
	var collected metricdata.ResourceMetrics
	require.NoError(s, s.reader.Collect(s.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				return m.Data
			}
		}
	}
	require.FailNow(s, "no such metric", name)
	return nil
}

func (s *service) histogram(name string) []metricdata.HistogramDataPoint[float64] {
	return s.metric(name).(metricdata.Histogram[float64]).DataPoints
}

// countsBy sums a counter by the value of one attribute, with "" for none.
func (s *service) countsBy(name, key string) map[string]int64 {
	counts := map[string]int64{}
	for _, point := range s.metric(name).(metricdata.Sum[int64]).DataPoints {
		counts[attributesOf(point.Attributes.ToSlice())[key]] += point.Value
	}
	return counts
}

func (s *service) count(name string) int64 { return s.countsBy(name, "")[""] }
