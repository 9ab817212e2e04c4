package otel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // A service would have an exporter here.
	telemetry, err := otel.New(otel.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	if err != nil {
		log.Fatal(err)
	}

	t := memory.New()
	defer t.Close(context.Background())
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	publisher := bus.Intercept(t, telemetry.Send)
	r := router.New(t)
	r.Use(telemetry.Process, middleware.Retry(middleware.Delays(0)))
	r.Handle("billing", "order.placed", func(ctx context.Context, _ *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt == 1 {
			return errors.New("the bank is busy")
		}
		stop()
		return nil
	})

	go func() {
		<-r.Running()
		if err := publisher.Publish(context.Background(), "order.placed", bus.NewMessage(nil)); err != nil {
			fmt.Println(err)
		}
	}()
	if err := r.Run(ctx); err != nil {
		fmt.Println(err)
	}

	sent := spans.Started()[0]
	fmt.Println(sent.Name())
	for _, span := range spans.Started() {
		if span.Parent().SpanID() == sent.SpanContext().SpanID() {
			fmt.Printf("  %s, error %q\n", span.Name(), span.Status().Description)
		}
	}
	// Output:
	// send order.placed
	//   process order.placed, error "the bank is busy"
	//   process order.placed, error ""
}
