package tasks

import (
	"context"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// CloseTime bounds how long a transport's Close waits for work in flight.
const CloseTime = 5 * time.Second

// Calls are the users' calls in flight on a transport.
type Calls struct {
	Group
	closing context.Context
	closed  error
}

// NewCalls returns those of the named transport, which takes no more once closing has ended.
func NewCalls(closing context.Context, transport string) *Calls {
	return &Calls{closing: closing, closed: fmt.Errorf("%s: %w", transport, bus.ErrClosed)}
}

// Check reports why a call with this context cannot begin.
func (c *Calls) Check(ctx context.Context) error {
	if c.closing.Err() != nil {
		return c.closed
	}
	return ctx.Err()
}

// Admit is Check for a call that Close should wait for. If it passes, the caller must Leave.
func (c *Calls) Admit(ctx context.Context) error {
	if err := c.Check(ctx); err != nil {
		return err
	}
	if !c.Enter() {
		return c.closed
	}
	return nil
}
