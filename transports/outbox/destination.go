package outbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/reprisebus/reprise/bus"
)

type pinger interface {
	Ping(ctx context.Context) error
}

func endpointOf(d bus.Publisher) string {
	if named, ok := d.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", d)
}

// ping returns nil for a destination that cannot be asked.
func ping(ctx context.Context, d bus.Publisher, limit time.Duration) error {
	p, ok := d.(pinger)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.Ping(ctx)
}

// unreachable reports whether a failed send says nothing about its message.
func unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err) // which a deadline also is
	return network || errors.Is(err, bus.ErrClosed)
}
