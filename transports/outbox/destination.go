package outbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/urls"
)

// connectTime bounds one attempt to open a destination.
const connectTime = 2 * time.Second

// A Destination is where an outbox sends its messages.
//
// If it has the method Ping(context.Context) error, as transports do, that tells an
// outage from a refusal and notices its end within a second. If it is a
// [fmt.Stringer], that names it in events.
type Destination = bus.Publisher

type pinger interface {
	Ping(ctx context.Context) error
}

// URL returns a destination that the outbox opens with [bus.Open] once it is
// reachable, and closes when Run returns. So the outbox starts while it is down.
func URL(url string) Destination {
	r := &remote{endpoint: urls.Endpoint(url), open: func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, url) }}
	r.PublishFunc = func(ctx context.Context, out bus.Outgoing) error {
		t, err := r.connected()
		if err != nil {
			return err
		}
		return out.SendTo(ctx, t)
	}
	r.state.Store(&connection{err: errors.New("not connected yet")})
	return r
}

type remote struct {
	bus.PublishFunc
	endpoint string
	open     func(context.Context) (bus.Transport, error)
	state    atomic.Pointer[connection]
}

type connection struct {
	transport bus.Transport
	err       error
}

func (r *remote) String() string { return r.endpoint }

func (r *remote) connected() (bus.Transport, error) {
	state := r.state.Load()
	return state.transport, state.err
}

func (r *remote) Ping(ctx context.Context) error {
	t, err := r.connected()
	if err != nil {
		return err
	}
	return t.Ping(ctx)
}

// keepOpen connects, calls tried after its first attempt, and disconnects when ctx ends.
func (r *remote) keepOpen(ctx context.Context, tried func()) {
	defer tried()
	// Each attempt may take twice as long as the last, for a link that is only slow.
	for limit := connectTime; ctx.Err() == nil; limit = min(2*limit, time.Minute) {
		attempt, cancel := context.WithTimeout(ctx, limit)
		t, err := r.open(attempt)
		cancel()
		r.state.Store(&connection{t, err})
		if tried(); err == nil {
			<-ctx.Done()
			r.state.Store(&connection{err: bus.ErrClosed})
			_ = t.Close(context.WithoutCancel(ctx)) // The store has whatever was unconfirmed.
			return
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func endpointOf(d Destination) string {
	if named, ok := d.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", d)
}

// ping returns nil for a destination that cannot be asked.
func ping(ctx context.Context, d Destination, limit time.Duration) error {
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
