package watermill

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

// A destination is where a handler's results are published.
type destination struct {
	publisher bus.Publisher
	topic     string
}

// emit hands results to the next [Middleware] outwards, or publishes them if there is none.
func emit(ctx context.Context, to *destination, results []*message.Message) error {
	if box := outboxFrom(ctx); box != nil && to != nil && box.hold(to, results) {
		return nil
	}
	switch {
	case len(results) == 0:
		return nil
	case to == nil:
		return bus.Permanent(fmt.Errorf("a middleware produced messages, and no PublishingHandler gave them a topic: %w", message.ErrOutputInNoPublisherHandler))
	}
	return publish(ctx, to.publisher, to.topic, results)
}

// An outbox carries results out to a [Middleware] in the context, since a
// [bus.Handler] returns only an error.
type outbox struct {
	mu      sync.Mutex // middleware may call its handler on other goroutines
	to      *destination
	results []*message.Message
}

type outboxKey struct{}

func outboxFrom(ctx context.Context) *outbox {
	box, _ := ctx.Value(outboxKey{}).(*outbox)
	return box
}

// hold keeps results, unless the outbox already serves another destination.
func (o *outbox) hold(to *destination, results []*message.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.to != nil && o.to != to {
		return false
	}
	o.to, o.results = to, append(o.results, results...)
	return true
}

func (o *outbox) take() (results []*message.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	results, o.results = o.results, nil
	return results
}

func (o *outbox) destination() *destination {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to
}
