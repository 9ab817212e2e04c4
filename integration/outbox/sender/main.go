// Command sender is the process that the outbox's test kills. It publishes numbered
// messages to an outbox, forwards them, and reports as JSON on its standard output.
// It stops when its standard input closes, so it cannot outlive the test.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"os"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/all"
	"github.com/reprisebus/reprise/transports/outbox"
)

const (
	batchSize = 1000
	keys      = 1000
)

// A report is an event, or else says how many messages the outbox has accepted.
type report struct {
	Accepted                int
	Endpoint, ID, Error     string
	Failures                int
	Outage, Last, Recovered bool
}

func main() {
	store, broker := flag.String("store", "", "the store's URL"), flag.String("broker", "", "the destination's URL")
	n := flag.Int("n", 0, "how many messages to publish")
	flag.Parse()

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if err := run(ctx, *store, *broker, *n); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, storeURL, brokerURL string, n int) error {
	store, err := bus.Open(ctx, storeURL)
	if err != nil {
		return err
	}
	defer store.Close(context.WithoutCancel(ctx))
	box, err := outbox.New(ctx, store, outbox.Config{Destination: outbox.URL(brokerURL), OnEvent: tellEvent})
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return box.Run(ctx) })
	tasks.Go(func() error { return publish(ctx, box, n) })
	return tasks.Wait()
}

func publish(ctx context.Context, box *outbox.Outbox, n int) error {
	for sent := 0; sent < n; {
		batch := make([]*bus.Message, min(batchSize, n-sent))
		for i := range batch {
			batch[i] = bus.NewMessage(make([]byte, 100))
			batch[i].UUID = strconv.Itoa(sent + i)
			bus.SetKey(batch[i], strconv.Itoa((sent+i)%keys))
		}
		if err := box.Publish(ctx, "order.placed", batch...); err != nil {
			return err
		}
		sent += len(batch)
		tell(report{Accepted: sent})
	}
	return nil
}

func tellEvent(e outbox.Event) {
	r := report{Endpoint: e.Endpoint, ID: e.Message.UUID, Failures: e.Failures, Outage: e.Outage, Last: e.Last, Recovered: e.Recovered()}
	if e.Err != nil {
		r.Error = e.Err.Error()
	}
	tell(r)
}

func tell(r report) { _ = json.NewEncoder(os.Stdout).Encode(r) }
