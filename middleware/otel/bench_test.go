package otel_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware/otel"
)

// BenchmarkTelemetry measures one message on each side, with the SDK but no exporter.
func BenchmarkTelemetry(b *testing.B) {
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	for _, setup := range []struct {
		name string
		otel.Config
	}{
		{"off", otel.Config{MeterProvider: metricnoop.NewMeterProvider(), TracerProvider: tracenoop.NewTracerProvider()}},
		{"unsampled", otel.Config{MeterProvider: meters, TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))}},
		{"sampled", otel.Config{MeterProvider: meters, TracerProvider: sdktrace.NewTracerProvider()}},
	} {
		telemetry, err := otel.New(setup.Config)
		require.NoError(b, err)
		msg := bus.NewMessage(nil)
		send := telemetry.Send(func(context.Context, bus.Outgoing) error { return nil })
		out := bus.Outgoing{Topic: "order", Messages: []*bus.Message{msg}}
		require.NoError(b, send(b.Context(), out))

		b.Run(setup.name+"/send", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				clear(msg.Metadata)
				_ = send(b.Context(), out)
			}
		})
		b.Run(setup.name+"/process", func(b *testing.B) {
			_, moved, next := telemetry.Process(succeed).Unwrap() // as the router does
			process := moved(next)
			ctx := bus.NewContext(b.Context(), bus.Info{Group: "billing", Topic: "order", Attempt: 1}, msg)
			b.ReportAllocs()
			for b.Loop() {
				_ = process(ctx, msg)
			}
		})
	}
}
