package routertest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
)

// transport is the memory transport with a timeline, faults and a clock.
type transport struct {
	bus.Transport
	start    func() error // starts the router, once
	clock    *clock
	timeline *timeline
	faults   faults

	mu      sync.Mutex
	groups  []bus.Group // every declaration
	aliases map[string]address
}

// An address is what an alias stands for: a topic, for one group alone.
type address struct{ group, topic string }

func newTransport(start func() error) *transport {
	return &transport{
		Transport: memory.New(memory.Unroutable(bus.DropUnroutable)),
		start:     start,
		clock:     newClock(),
		timeline:  newTimeline(),
		aliases:   map[string]address{},
	}
}

func (t *transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return bus.PublishFunc(t.publish).Publish(ctx, topic, msgs...)
}

func (t *transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	return bus.PublishFunc(t.publish).PublishAfter(ctx, delay, topic, msgs...)
}

func (t *transport) publish(ctx context.Context, out bus.Outgoing) error {
	if err := t.start(); err != nil {
		return err
	}
	if len(out.Messages) == 0 {
		return t.store(ctx, out)
	}
	cause := t.faults.failure(failedPublish, out.Topic)
	if cause == nil {
		if err := t.store(ctx, out); err != nil {
			return err
		}
		if cause = t.faults.failure(lostConfirm, out.Topic); cause == nil {
			return nil
		}
	}
	t.timeline.note(fmt.Sprintf("a publish to %s is made to fail: %q", out.Topic, cause))
	return bus.NewPublishError(out.Topic, len(out.Messages), cause)
}

func (t *transport) store(ctx context.Context, out bus.Outgoing) error {
	if err := t.timeline.publish(out, func() error { return out.SendTo(ctx, t.Transport) }); err != nil {
		return err
	}
	if len(out.Messages) > 0 {
		t.clock.expect(out.Delay)
	}
	return nil
}

// sendTo gives a message to one group alone. It travels under an alias of its
// topic, which the group is made to take; consumers put the real topic back.
func (t *transport) sendTo(ctx context.Context, to address, msg *bus.Message) error {
	group, err := t.group(to.group)
	if err != nil {
		return err
	}
	alias := t.aliasFor(to)
	group.Patterns = []string{alias}
	if err := t.Transport.Declare(ctx, group); err != nil {
		return err
	}
	return t.Transport.Publish(ctx, alias, msg)
}

func (t *transport) aliasFor(to address) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for alias, known := range t.aliases {
		if known == to {
			return alias
		}
	}
	alias := fmt.Sprintf("routertest-alias-%d", len(t.aliases))
	t.aliases[alias] = to
	return alias
}

// resolve undoes an alias. It reports false for a delivery meant for another
// group, which a wildcard has caught.
func (t *transport) resolve(info bus.Info) (bus.Info, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	to, aliased := t.aliases[info.Topic]
	if aliased {
		info.Topic = to.topic
	}
	return info, !aliased || to.group == info.Group
}

func (t *transport) Declare(ctx context.Context, group bus.Group) error {
	if err := t.Transport.Declare(ctx, group); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups = append(t.groups, group)
	return nil
}

func (t *transport) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	inner, err := t.Transport.Consume(ctx, group, opts)
	if err != nil {
		return nil, err
	}
	return &consumer{inner, t}, nil
}

func (t *transport) group(name string) (bus.Group, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, group := range t.groups {
		if group.Name == name {
			return group, nil
		}
	}
	return bus.Group{}, fmt.Errorf("%w on this router: %q", bus.ErrUnknownGroup, name)
}

func (t *transport) takes(topic string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.groups, func(group bus.Group) bool { return group.Takes(topic) })
}
