// Package notify passes events to a user's hook, which can neither delay nor crash their source.
package notify

import (
	"context"
	"log/slog"
)

// Backlog is how many events a hook may fall behind before it misses some.
const Backlog = 1024

// A Hook calls a function with one event at a time, on a goroutine of its own.
type Hook[E any] struct {
	call    func(E)
	logger  *slog.Logger
	backlog chan E
}

// New returns a hook for call, which may be nil.
func New[E any](call func(E), logger *slog.Logger) *Hook[E] {
	return &Hook[E]{call, logger, make(chan E, Backlog)}
}

// Raise never blocks.
func (h *Hook[E]) Raise(event E) {
	if h.call == nil {
		return
	}
	select {
	case h.backlog <- event:
	default:
	}
}

// Deliver makes the calls, until ctx has ended and none is left.
func (h *Hook[E]) Deliver(ctx context.Context) {
	for ctx.Err() == nil || len(h.backlog) > 0 {
		select {
		case event := <-h.backlog:
			h.deliver(event)
		case <-ctx.Done():
		}
	}
}

func (h *Hook[E]) deliver(event E) {
	defer func() {
		if value := recover(); value != nil {
			h.logger.Error("reprise: the OnEvent hook panicked", "panic", value)
		}
	}()
	h.call(event)
}
