package watermill

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// maxSettling is how many outcomes may wait for the store before Next waits too.
const maxSettling = 256

// A consumer merges a group's first attempts, from the source, with its retries and
// replays, from the store.
type consumer struct {
	config *Config
	group  string
	stored bus.Consumer

	feed     *feed
	standing <-chan arrival // nil unless the source is volatile
	slots    chan struct{}  // has a token for each delivery that is not yet settled

	taking, holding   context.Context // the second outlives the first until the outcomes are stored
	stopTaking, letGo context.CancelCauseFunc
	relays, settling  tasks.Group
	closed            chan struct{}
	closeErr          error
}

func (t *Transport) join(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (*consumer, error) {
	source, err := t.sourceOf(group.Name)
	if err != nil {
		return nil, err
	}
	if source.standing != nil && t.config.Subscriptions > 1 {
		return nil, unsupported("a volatile source is subscribed to only once; leave Subscriptions unset")
	}
	concurrency := max(opts.Concurrency, 1)
	c := &consumer{config: &t.config, group: group.Name, slots: make(chan struct{}, concurrency+maxSettling), closed: make(chan struct{})}
	if c.stored, err = t.config.Store.Consume(ctx, inStore(group.Name), opts); err != nil {
		return nil, fmt.Errorf("the store: %w", err)
	}
	c.taking, c.stopTaking = context.WithCancelCause(t.open)
	c.holding, c.letGo = context.WithCancelCause(t.life)
	c.feed = t.newFeed(c.holding, &c.relays, group.Name)
	c.relays.Start(func() { c.stopTaking(c.feed.relayStored(c.stored)) })
	if !t.tasks.Start(func() { c.windDown(t.life) }) {
		c.windDown(t.life)
		return nil, bus.ErrClosed
	}
	if err := c.subscribe(source, group.Patterns, min(t.config.Subscriptions, concurrency)); err != nil {
		c.abandon()
		return nil, err
	}
	return c, nil
}

func (c *consumer) subscribe(s *source, topics []string, times int) error {
	if s.standing != nil {
		c.standing = s.standing.arrivals
		return s.declare(topics)
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(topics)))
	for _, topic := range slices.Repeat(distinct, times) {
		if err := c.feed.subscribe(s.subscriber, topic); err != nil {
			return fmt.Errorf("subscribe to %q: %w", topic, err)
		}
	}
	return nil
}

// Next implements [bus.Consumer].
func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	if c.taking.Err() != nil {
		return nil, context.Cause(c.taking)
	}
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.taking.Done():
		return nil, context.Cause(c.taking)
	}
	select {
	case a := <-c.feed.arrivals:
		return c.hold(a), nil
	case a := <-c.standing:
		return c.hold(a), nil
	case <-ctx.Done():
	case <-c.taking.Done():
	}
	<-c.slots
	return nil, cmp.Or(context.Cause(c.taking), ctx.Err())
}

// Close implements [bus.Consumer].
func (c *consumer) Close(ctx context.Context) error {
	c.stopTaking(bus.ErrClosed)
	defer c.abandon()
	if err := tasks.Wait(ctx, c.closed); err != nil {
		return fmt.Errorf("watermill: group %q: %w", c.group, err)
	}
	return c.closeErr
}

// abandon closes the consumer without waiting for its outcomes to be stored.
func (c *consumer) abandon() {
	c.stopTaking(bus.ErrClosed)
	c.letGo(bus.ErrClosed)
}

// windDown waits for the consumer to stop taking. It ends the subscriptions only
// after the last verb, since an ack counts only while its subscription lasts.
func (c *consumer) windDown(ctx context.Context) {
	defer close(c.closed)
	<-c.taking.Done()
	<-c.settling.Stop()
	c.letGo(bus.ErrClosed)
	<-c.relays.Stop()
	c.closeErr = c.stored.Close(ctx)
}
