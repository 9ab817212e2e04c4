package outbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/urls"
)

// connectTime bounds the first attempt to open a destination.
const connectTime = 2 * time.Second

// URL returns a destination that [Outbox.Run] opens with [bus.Open] once it is
// reachable, and closes when it returns. So the outbox starts while it is down.
func URL(url string) bus.Publisher {
	return newRemote(urls.Endpoint(url), func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, url) })
}

// A remote is a transport that may not be open yet.
type remote struct {
	bus.PublishFunc
	endpoint string
	open     func(context.Context) (bus.Transport, error) // holds the URL where fmt cannot print it
	state    atomic.Pointer[connection]
}

type connection struct {
	transport bus.Transport
	err       error // why there is none
}

func newRemote(endpoint string, open func(context.Context) (bus.Transport, error)) *remote {
	r := &remote{endpoint: endpoint, open: open}
	r.PublishFunc = r.send
	r.state.Store(&connection{err: errors.New("not connected yet")})
	return r
}

func (r *remote) String() string { return r.endpoint }

func (r *remote) send(ctx context.Context, out bus.Outgoing) error {
	c := r.state.Load()
	if c.err != nil {
		return c.err
	}
	return out.SendTo(ctx, c.transport)
}

func (r *remote) Ping(ctx context.Context) error {
	c := r.state.Load()
	if c.err != nil {
		return c.err
	}
	return c.transport.Ping(ctx)
}

// dial returns a connection of the caller's own, which lasts until life ends. It waits
// for the first attempt, lest a healthy start be reported as an outage.
func (r *remote) dial(ctx, life context.Context, owner *sync.WaitGroup) *remote {
	own, tried := newRemote(r.endpoint, r.open), make(chan struct{})
	owner.Go(func() { own.keepOpen(life, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-ctx.Done():
	}
	return own
}

// keepOpen connects, calls tried after each attempt, and disconnects when ctx ends.
// Once it is open, a transport reconnects by itself.
func (r *remote) keepOpen(ctx context.Context, tried func()) {
	// Each attempt may take twice as long as the last, for a link that is only slow.
	for limit := connectTime; ctx.Err() == nil; limit = min(2*limit, time.Minute) {
		attempt, cancel := context.WithTimeout(ctx, limit)
		t, err := r.open(attempt)
		cancel()
		r.state.Store(&connection{t, err})
		tried()
		if err == nil {
			<-ctx.Done()
			_ = t.Close(context.WithoutCancel(ctx)) // The store has whatever was unconfirmed.
			return
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
