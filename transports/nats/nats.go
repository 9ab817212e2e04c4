// Package nats is the transport for NATS JetStream 2.14 and later. Groups are
// durable consumers, and delays are the server's own message schedules.
//
// Importing it registers the schemes nats:// and tls://. docs/nats.md is its manual.
package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

func init() {
	open := func(ctx context.Context, url string) (*Transport, error) { return New(ctx, url, Config{}) }
	bus.Register("nats", open)
	bus.Register("tls", open)
}

// Transport is the [bus.Transport] for NATS JetStream.
type Transport struct {
	config   Config
	endpoint string
	layout   layout
	instance string // names this transport's temporary consumers

	conn         *nats.Conn
	js           jetstream.JetStream
	dead         jetstream.Stream
	routes       *routes
	payloadLimit int
	inFlight     *semaphore.Weighted
	consumers    tasks.Group
	calls        *tasks.Calls

	closing   context.Context // ends when Close is called
	life      context.Context // ends when Close has waited for work in flight
	shut, end context.CancelFunc
	close     sync.Once

	mu        sync.Mutex
	temporary map[string]bool  // the names of our temporary consumers
	givenBack map[string]int64 // by consumer: how often we have let its messages go
}

var _ bus.Transport = (*Transport)(nil)

// New connects to the server at url, nats://user:password@host:port, and creates
// the streams that are missing. It keeps trying until ctx ends, but fails at once on
// a bad URL, a refused login, an untrusted certificate or a server that is too old.
func New(ctx context.Context, url string, cfg Config) (*Transport, error) {
	servers, err := parseURL(url, &cfg)
	if err = cmp.Or(err, cfg.complete()); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	t := &Transport{
		config: cfg, endpoint: servers.endpoint, layout: layout(cfg.Namespace), instance: strings.ToLower(rand.Text()[:12]),
		inFlight: semaphore.NewWeighted(inFlightBytes), temporary: map[string]bool{}, givenBack: map[string]int64{},
	}
	t.routes = newRoutes(t)
	t.life, t.end = context.WithCancel(context.Background())
	t.closing, t.shut = context.WithCancel(t.life)
	t.calls = tasks.NewCalls(t.closing, "nats")
	if err := t.start(ctx, servers); err != nil {
		_ = t.Close(ctx)
		return nil, t.explain(err)
	}
	return t, nil
}

func (t *Transport) start(ctx context.Context, servers servers) error {
	if err := t.connect(ctx, servers); err != nil {
		return err
	}
	t.payloadLimit = max(int(t.conn.MaxPayload())-room, int(t.conn.MaxPayload())/4)
	if err := t.persist(ctx, t.createStreams); err != nil {
		return err
	}
	if err := t.persist(ctx, func(ctx context.Context) (err error) {
		t.dead, err = t.js.Stream(ctx, t.layout.deadStream())
		return err
	}); err != nil {
		return err
	}
	return cmp.Or(t.routes.watch(), t.startMover(ctx))
}

// String returns the server's endpoint, without credentials.
func (t *Transport) String() string { return t.endpoint }

// GoString keeps the options, which may hold secrets, out of %#v.
func (t *Transport) GoString() string { return "nats.Transport(" + t.endpoint + ")" }

// Ping implements [bus.Transport].
func (t *Transport) Ping(ctx context.Context) error {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	if !t.conn.IsConnected() {
		return t.explain(nats.ErrDisconnected)
	}
	return t.explain(t.flush(ctx))
}

// flush returns once the server has read all that we have sent.
func (t *Transport) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	return t.conn.FlushWithContext(ctx)
}

// Close implements [bus.Transport]. It waits at most 5 s for work in flight.
func (t *Transport) Close(ctx context.Context) (err error) {
	t.close.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, tasks.CloseTime)
		defer cancel()
		t.shut()
		calls, consumers := t.calls.Stop(), t.consumers.Stop()
		_ = tasks.Wait(ctx, calls) // Those cut short report it themselves.
		if waitErr := tasks.Wait(ctx, consumers); waitErr != nil {
			err = fmt.Errorf("nats: close: some messages will come again: %w", waitErr)
		}
		t.deleteTemporary(ctx)
		t.end()
		if t.conn != nil {
			t.conn.Close()
		}
		<-consumers
	})
	return err
}

// call runs a user's call, which Close waits for.
func (t *Transport) call(ctx context.Context, run func(context.Context) error) error {
	if err := t.calls.Admit(ctx); err != nil {
		return err
	}
	defer t.calls.Leave()
	return run(ctx)
}

// explain names the server in an error.
func (t *Transport) explain(err error) error {
	if err == nil || errors.Is(err, bus.ErrUnroutable) {
		return err
	}
	return fmt.Errorf("nats: %s: %w", t.endpoint, err)
}
