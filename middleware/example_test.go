package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

func ExampleRetry() {
	t := memory.New()
	defer t.Close(context.Background())
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	r := router.New(t)
	r.Use(middleware.Retry(
		middleware.Delays(10*time.Millisecond, 20*time.Millisecond, 40*time.Millisecond),
		middleware.OnRetry(func(_ context.Context, _ *bus.Message, err error, delay time.Duration) {
			fmt.Printf("%v; again in %v\n", err, delay)
		}),
	))
	r.Handle("billing", "order.*", func(ctx context.Context, _ *bus.Message) error {
		attempt := bus.InfoFrom(ctx).Attempt
		if attempt < 3 {
			return errors.New("the bank is busy")
		}
		fmt.Println("charged on attempt", attempt)
		stop()
		return nil
	})

	go func() {
		<-r.Running()
		if err := t.Publish(ctx, "order.placed", bus.NewMessage([]byte("order 42"))); err != nil {
			fmt.Println(err)
		}
	}()
	if err := r.Run(ctx); err != nil {
		fmt.Println(err)
	}
	// Output:
	// the bank is busy; again in 10ms
	// the bank is busy; again in 20ms
	// charged on attempt 3
}

func ExampleExponential() {
	schedule := middleware.Exponential(time.Second, 3, time.Minute, 5)
	for retry := 1; retry <= 6; retry++ {
		fmt.Println(schedule(retry))
	}
	// Output:
	// 1s true
	// 3s true
	// 9s true
	// 27s true
	// 1m0s true
	// 0s false
}

func ExampleCorrelate() {
	printer := bus.PublishFunc(func(_ context.Context, out bus.Outgoing) error {
		fmt.Println(out.Topic, out.Messages[0].Metadata)
		return nil
	})
	publisher := bus.Intercept(printer, middleware.Correlate) // A real one wraps the transport.

	placed := &bus.Message{UUID: "placed-1"}
	_ = publisher.Publish(context.Background(), "order.placed", placed)
	fmt.Println("the caller's message is untouched:", placed.Metadata)

	// A router gives a handler this context.
	paid := &bus.Message{UUID: "paid-1", Metadata: map[string]string{middleware.CorrelationID: "placed-1"}}
	ctx := bus.NewContext(context.Background(), bus.Info{}, paid)
	_ = publisher.PublishAfter(ctx, time.Hour, "order.shipped", bus.NewMessage(nil))
	// Output:
	// order.placed map[correlation_id:placed-1]
	// the caller's message is untouched: map[]
	// order.shipped map[causation_id:paid-1 correlation_id:placed-1]
}

func ExampleLog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == "took" {
				return slog.Attr{}
			}
			return a
		},
	}))
	handler := middleware.Log(logger)(middleware.Retry(middleware.Delays(time.Second))(returning(errDeclined, nil)))

	msg := &bus.Message{UUID: "placed-1", Payload: []byte("never logged")}
	for attempt := 1; attempt <= 2; attempt++ {
		_ = handler(bus.NewContext(context.Background(), bus.Info{Group: "billing", Topic: "order.placed", Attempt: attempt}, msg), msg)
	}
	// Output:
	// level=WARN msg="attempt failed" group=billing topic=order.placed id=placed-1 attempt=1 error="card declined" again_in=1s
}

func ExampleDeduplicate() {
	handler := middleware.Deduplicate(middleware.RememberLast(100_000))(func(_ context.Context, msg *bus.Message) error {
		fmt.Println("charged", msg.UUID)
		return nil
	})
	for _, id := range []string{"order-1", "order-2", "order-1"} {
		_ = handler(context.Background(), &bus.Message{UUID: id})
	}
	// Output:
	// charged order-1
	// charged order-2
}

func ExampleRateLimit() {
	handler := middleware.RateLimit(rate.NewLimiter(100, 1))(succeed)
	began := time.Now()
	for range 4 {
		_ = handler(context.Background(), bus.NewMessage(nil))
	}
	fmt.Println("spread out:", time.Since(began) > 25*time.Millisecond)
	// Output: spread out: true
}

func ExampleCircuitBreaker() {
	handler := middleware.CircuitBreaker(gobreaker.Settings{
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= 2 },
		Timeout:     30 * time.Second,
	})(returning(errors.New("the bank is down")))

	for range 3 {
		err := handler(context.Background(), bus.NewMessage(nil))
		fmt.Printf("%v; pauses the route: %v\n", err, bus.VerdictOf(err).Outcome == bus.Paused)
	}
	// Output:
	// the bank is down; pauses the route: false
	// the bank is down; pauses the route: true
	// circuit breaker is open; pauses the route: true
}
