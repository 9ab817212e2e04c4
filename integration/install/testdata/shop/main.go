// Shop is a user's first program: it fails a message once, and prints it on the retry.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/all"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	t, err := bus.Open(ctx, "memory://")
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close(context.Background())

	r := router.New(t)
	r.Use(middleware.Retry(middleware.Delays(time.Millisecond)))
	r.Handle("billing", "order.*", func(ctx context.Context, msg *bus.Message) error {
		attempt := bus.InfoFrom(ctx).Attempt
		if attempt == 1 {
			return errors.New("the payment gateway timed out")
		}
		fmt.Printf("charged %s on attempt %d\n", msg.Payload, attempt)
		stop()
		return nil
	})
	go func() {
		<-r.Running()
		if err := t.Publish(ctx, "order.placed", bus.NewMessage([]byte("order 1"))); err != nil {
			log.Print(err)
		}
	}()
	if err := r.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
