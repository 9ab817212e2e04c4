// Package memory is a transport that lives in the process, for tests and for
// services that can afford to lose their messages on exit. It keeps the whole
// contract and works inside a testing/synctest bubble.
//
// Importing it registers the scheme memory://. Each Open gives a new, empty
// transport.
package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/memo"
)

// maxPayload is RabbitMQ's default, so that a test in memory meets that limit.
const maxPayload = 16 << 20

func init() {
	bus.Register("memory", func(_ context.Context, url string) (bus.Transport, error) {
		if url == "memory://" {
			return New(), nil
		}
		name, ok := strings.CutPrefix(url, "memory://?unroutable=")
		var policy bus.UnroutablePolicy
		if !ok || policy.UnmarshalText([]byte(name)) != nil {
			return nil, errors.New("memory: the URL is memory://, and its one setting is ?unroutable=error, park or drop")
		}
		return New(Unroutable(policy)), nil
	})
}

// An Option configures a transport.
type Option func(*Transport)

// Unroutable says what becomes of a published message that no group takes. The
// default is an error.
func Unroutable(policy bus.UnroutablePolicy) Option {
	return func(t *Transport) { t.unroutable = policy }
}

// Transport is the in-memory [bus.Transport].
type Transport struct {
	life    context.Context // ends with Close
	cancel  context.CancelFunc
	delayed *timetable
	parked  *shelf

	unroutable bus.UnroutablePolicy

	mu     sync.Mutex
	groups map[string]*group
	routes memo.Topics[[]*group]
}

var _ bus.Transport = (*Transport)(nil)

// New returns an empty transport.
func New(opts ...Option) *Transport {
	life, cancel := context.WithCancel(context.Background())
	t := &Transport{
		life:    life,
		cancel:  cancel,
		delayed: &timetable{},
		parked:  &shelf{},
		groups:  map[string]*group{},
	}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

// Publish implements [bus.Publisher].
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	if err := t.checkPublish(ctx, 0, topic, msgs); err != nil || len(msgs) == 0 {
		return err
	}
	groups := t.route(topic)
	if len(groups) == 0 && t.unroutable == bus.RefuseUnroutable {
		return bus.NewPublishError(topic, len(msgs), bus.ErrUnroutable)
	}
	for _, msg := range msgs {
		if len(groups) > 0 {
			fanOut(groups, store(topic, msg))
		} else if t.unroutable == bus.ParkUnroutable {
			t.park(store(topic, msg))
		}
	}
	return nil
}

// PublishAfter implements [bus.Publisher].
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	if err := t.checkPublish(ctx, delay, topic, msgs); err != nil {
		return err
	}
	delay = max(delay, 0)
	info := &bus.Info{Topic: topic, Attempt: 1, Due: time.Now().Add(delay)}
	for _, msg := range msgs {
		e := store(topic, msg)
		e.info = info
		t.delayed.after(delay, func() {
			if groups := t.route(topic); len(groups) > 0 {
				fanOut(groups, e)
			} else {
				t.park(e)
			}
		})
	}
	return nil
}

func (t *Transport) checkPublish(ctx context.Context, delay time.Duration, topic string, msgs []*bus.Message) error {
	if err := t.usable(ctx); err != nil {
		return err
	}
	return bus.CheckPublish(delay, topic, msgs, maxPayload)
}

// route returns the groups that take a topic.
func (t *Transport) route(topic string) []*group {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.routes.Get(topic, func() (groups []*group) {
		for _, g := range t.groups {
			if g.Takes(topic) {
				groups = append(groups, g)
			}
		}
		return groups
	})
}

// Declare implements [bus.Transport].
func (t *Transport) Declare(ctx context.Context, spec bus.Group) error {
	_, err := t.declare(ctx, spec)
	return err
}

func (t *Transport) declare(ctx context.Context, spec bus.Group) (*group, error) {
	if err := errors.Join(t.usable(ctx), spec.Check()); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[spec.Name]
	if g == nil {
		g = newGroup(spec)
		t.groups[spec.Name] = g
	}
	if g.Ordered != spec.Ordered {
		return nil, fmt.Errorf("memory: group %q: %w", spec.Name, bus.ErrOrderingChanged)
	}
	for _, pattern := range spec.Patterns {
		if !slices.Contains(g.Patterns, pattern) {
			g.Patterns = append(g.Patterns, pattern)
			t.routes.Forget()
		}
	}
	return g, nil
}

// Consume implements [bus.Transport].
func (t *Transport) Consume(ctx context.Context, spec bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	g, err := t.declare(ctx, spec)
	if err != nil {
		return nil, err
	}
	return newConsumer(t, g, opts.Pull), nil
}

// Ping implements [bus.Transport].
func (t *Transport) Ping(ctx context.Context) error { return t.usable(ctx) }

// Close implements [bus.Transport]. Everything that the transport held is gone.
func (t *Transport) Close(context.Context) error {
	t.cancel()
	t.delayed.stop()
	return nil
}

func (t *Transport) usable(ctx context.Context) error {
	if t.life.Err() != nil {
		return fmt.Errorf("memory: %w", bus.ErrClosed)
	}
	return ctx.Err()
}
