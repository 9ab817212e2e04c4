// Package rabbitmq is the transport for RabbitMQ 3.10 and later. It needs no
// plugin: groups are quorum queues, and delays are served by a cascade of
// queues with a TTL, called tiers.
//
// Importing it registers the schemes amqp:// and amqps://. docs/rabbitmq.md
// describes the layout on the broker.
package rabbitmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

func init() {
	open := func(ctx context.Context, url string) (*Transport, error) { return New(ctx, url, Config{}) }
	bus.Register("amqp", open)
	bus.Register("amqps", open)
}

// Transport is the [bus.Transport] for RabbitMQ.
type Transport struct {
	config     Config
	broker     *broker
	layout     layout
	instance   string // names this transport's temporary queues and signs its notes
	frameLimit int
	maxPayload atomic.Int64
	tierGuess  atomic.Pointer[tierGuess]

	publishing, consuming *link // declarations use the consuming one
	topology              *topology
	sender                *sender
	events                *events

	calls   *tasks.Calls
	tasks   *tasks.Group    // our goroutines
	closing context.Context // ends when Close is called
	life    context.Context // ends when Close has waited for work in flight
	shut    context.CancelFunc
	end     context.CancelFunc
	close   sync.Once

	mu        sync.Mutex
	consumers map[*consumer]bool
	givenBack map[string]*atomic.Int64 // by group: how often its consumers have let their messages go
}

var _ bus.Transport = (*Transport)(nil)

// New connects to the broker at url, amqp[s]://user:password@host:port/vhost.
// It keeps trying until ctx ends, but fails at once on a bad URL, a refused
// login or an untrusted certificate.
func New(ctx context.Context, url string, cfg Config) (*Transport, error) {
	addr, err := parseURL(url, &cfg)
	if err = cmp.Or(err, cfg.complete()); err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	t := &Transport{
		config:    cfg,
		broker:    addr,
		layout:    newLayout(cfg.Namespace),
		instance:  strings.ToLower(rand.Text()[:12]),
		givenBack: map[string]*atomic.Int64{},
		events:    newEvents(cfg),
		tasks:     &tasks.Group{},
		consumers: map[*consumer]bool{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	t.closing, t.shut = context.WithCancel(t.life)
	t.calls = tasks.NewCalls(t.closing, "rabbitmq")
	t.publishing, t.consuming = newLink(t, "publishing"), newLink(t, "consuming")
	t.topology, t.sender = newTopology(t.layout, t.consuming, cfg.NoDeclare), newSender(t, t.publishing)
	go t.events.hook.Deliver(t.life) // Close does not wait for it, since the hook may call Close.

	if err := t.connect(ctx); err != nil {
		_ = t.Close(ctx)
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	t.tasks.Start(func() {
		t.topology.mend(t.closing, func(err error) {
			cfg.Logger.Warn("reprise: rabbitmq: could not repair the topology", "error", err)
		})
	})
	return t, nil
}

// connect brings both links up, learns the broker's limits and declares the base.
func (t *Transport) connect(ctx context.Context) error {
	for _, l := range []*link{t.consuming, t.publishing} {
		if err := l.open(ctx); err != nil {
			return err
		}
	}
	conn, err := t.publishing.get(ctx)
	if err != nil {
		return err
	}
	t.frameLimit = conn.Config.FrameSize
	maxPayload := 16 << 20
	if strings.HasPrefix(headerText(conn.Properties, "version"), "3.") {
		maxPayload = 128 << 20
	}
	t.maxPayload.Store(int64(cmp.Or(t.config.MaxPayload, maxPayload)))
	return t.topology.ensure(ctx)
}

// String returns the broker's endpoint, without credentials.
func (t *Transport) String() string { return t.publishing.endpoint() }

// GoString keeps %#v from reading the fields of a transport that is running.
func (t *Transport) GoString() string { return fmt.Sprintf("rabbitmq.Transport(%q)", t.String()) }

// Declare implements [bus.Transport].
func (t *Transport) Declare(ctx context.Context, group bus.Group) error {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	s, err := newSource(t.layout, t.config, group, t.instance)
	if err == nil {
		err = t.topology.declareGroup(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("rabbitmq: group %q: %w", group.Name, err)
	}
	return nil
}

// Ping implements [bus.Transport]. It goes by the heartbeats, and sends nothing.
func (t *Transport) Ping(ctx context.Context) error {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	for _, l := range []*link{t.consuming, t.publishing} {
		if conn, _ := l.current(); conn == nil {
			return fmt.Errorf("rabbitmq: the %s connection is down: %w", l.role, cmp.Or[error](l.reason(), amqp.ErrClosed))
		}
	}
	return nil
}

// Close implements [bus.Transport]. It waits at most 5 s for work in flight,
// and not at all for a broker that is unreachable.
func (t *Transport) Close(ctx context.Context) (err error) {
	t.close.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, tasks.CloseTime)
		defer cancel()

		t.mu.Lock()
		t.shut()
		consumers := slices.Collect(maps.Keys(t.consumers))
		t.mu.Unlock()

		errs := make([]error, len(consumers))
		var closers sync.WaitGroup
		for i, c := range consumers {
			closers.Go(func() { errs[i] = c.Close(ctx) })
		}
		callsDone := t.calls.Stop()
		_ = tasks.Wait(ctx, callsDone) // Those cut short report it themselves.
		closers.Wait()
		err = errors.Join(errs...)
		t.topology.deleteTemporary(ctx)

		closers.Go(func() { t.publishing.hangUp(ctx) })
		t.consuming.hangUp(ctx)
		closers.Wait()
		t.end()
		<-t.tasks.Stop()
	})
	return err
}

// adopt runs a consumer until it or the transport is closed.
func (t *Transport) adopt(c *consumer, first *session) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closing.Err() != nil {
		return false
	}
	t.consumers[c] = true
	return t.tasks.Start(func() { c.run(first) })
}

func (t *Transport) disown(c *consumer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.consumers, c)
}

func (t *Transport) givenBackBy(group string) *atomic.Int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.givenBack[group] == nil {
		t.givenBack[group] = new(atomic.Int64)
	}
	return t.givenBack[group]
}
