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
	if held := trayFrom(ctx); held != nil && to != nil && held.hold(to, results) {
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

// A tray carries results out to a [Middleware] in the context, since a
// [bus.Handler] returns only an error.
type tray struct {
	mu      sync.Mutex // middleware may call its handler on other goroutines
	to      *destination
	results []*message.Message
}

type trayKey struct{}

func trayFrom(ctx context.Context) *tray {
	held, _ := ctx.Value(trayKey{}).(*tray)
	return held
}

// hold keeps results, unless the tray already serves another destination.
func (t *tray) hold(to *destination, results []*message.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.to != nil && t.to != to {
		return false
	}
	t.to, t.results = to, append(t.results, results...)
	return true
}

func (t *tray) take() (results []*message.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	results, t.results = t.results, nil
	return results
}

func (t *tray) destination() *destination {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.to
}
