package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"time"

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
