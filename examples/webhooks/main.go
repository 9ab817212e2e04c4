// Command webhooks sends events to customers' HTTP endpoints. It keeps each customer's
// events in order, honours Retry-After, limits its rate, and pauses a customer whose
// receiver is down while the others go on. The service is sender.go; the rest tells a
// story about it, with receivers on loopback.
//
//	go run ./examples/webhooks
//	REPRISE_URL=sqlite://webhooks.db go run ./examples/webhooks
//
// On RabbitMQ, an event that holds its customer back for 15 minutes becomes a dead
// letter before its schedule ends; see docs/ordering.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/signal"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/all"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, cmp.Or(os.Getenv("REPRISE_URL"), "memory://"))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "webhooks:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, url string) (err error) {
	connecting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	t, err := bus.Open(connecting, url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(context.WithoutCancel(ctx))) }()

	story := newStory(out)
	server := httptest.NewServer(story)
	defer server.Close()

	r := router.New(t)
	newSender(server.Client().Transport, endpointsAt(server.URL)).register(r)

	// The story ends the router, and a router that fails ends the story.
	ctx, end := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer end()
		stopped <- r.Run(ctx)
	}()
	select {
	case <-r.Running():
		err = story.tell(ctx, t)
	case <-ctx.Done():
		err = ctx.Err()
	}
	end()
	return cmp.Or(<-stopped, err)
}
