package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/ready"
	"github.com/reprisebus/reprise/transports/internal/stash"
	"github.com/reprisebus/reprise/transports/internal/tasks"
	"github.com/reprisebus/reprise/transports/internal/window"
)

// A consumer is one instance of a group.
type consumer struct {
	transport *Transport
	group     bus.Group
	stream    string
	name      string
	remote    jetstream.Consumer
	declare   func(context.Context) (jetstream.Consumer, error)
	lease     time.Duration
	pulls     bool
	pace      *window.Pace
	buffer    *ready.Queue[*delivery]
	stash     stash.Stash
	room      chan struct{} // the window may have room
	deleted   chan struct{} // the server has announced the consumer's deletion
	created   time.Time     // tells the server's consumer from its successors; only fetch uses it
	patterns  *patterns
	order     *order // nil unless the group is ordered

	storing   tasks.Group     // the successors on their way to the server
	closing   context.Context // ends when Close is called
	life      context.Context // ends when Close stops waiting
	shut, end context.CancelFunc
	finished  chan struct{}

	mu      sync.Mutex
	held    map[uint64]*delivery // by place in the stream, until the server has been told
	lastAck answerTo
}

// Consume implements [bus.Transport].
func (t *Transport) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	if group.Ordered && opts.Pull {
		return nil, fmt.Errorf("nats: group %q: %w: an ordered group cannot be pulled from", group.Name, errors.ErrUnsupported)
	}
	if err := t.calls.Check(ctx); err != nil {
		return nil, err
	}
	c, err := t.newConsumer(ctx, group, opts, func(ctx context.Context) (jetstream.Consumer, error) { return t.declare(ctx, group) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (t *Transport) newConsumer(ctx context.Context, group bus.Group, opts bus.ConsumeOptions, declare func(context.Context) (jetstream.Consumer, error)) (*consumer, error) {
	began := time.Now()
	remote, err := declare(ctx)
	if err != nil {
		return nil, err
	}
	info := remote.CachedInfo()
	c := &consumer{
		transport: t, group: group, stream: info.Stream, name: info.Name, remote: remote, declare: declare, lease: info.Config.AckWait, pulls: opts.Pull,
		pace: window.NewPace(opts.Concurrency), buffer: ready.New[*delivery](), room: make(chan struct{}, 1),
		patterns: &patterns{group: groupOf(info.Config), read: began, turn: make(chan struct{}, 1)},
		deleted:  make(chan struct{}, 1), created: info.Created,
		finished: make(chan struct{}), held: map[uint64]*delivery{},
	}
	if group.Ordered {
		c.order = newOrder(c)
	}
	c.closing, c.shut = context.WithCancel(t.closing)
	c.life, c.end = context.WithCancel(t.life)
	if !t.consumers.Start(c.run) {
		c.shut()
		c.end()
		return nil, t.calls.Check(ctx)
	}
	return c, nil
}

// run lasts until the consumer has been closed and has given everything back.
func (c *consumer) run() {
	defer close(c.finished)
	defer c.end()
	var helpers sync.WaitGroup
	if !c.pulls {
		helpers.Go(c.fetch)
	}
	if c.order != nil {
		helpers.Go(c.order.keepInStep)
	}
	c.keepLeases()
	helpers.Wait()

	stored := c.storing.Stop()
	if tasks.Wait(c.life, stored) != nil {
		<-stored
	}
	c.hangUp()
	c.stash.Close()
}

// hangUp releases what is left, and waits for the server to have dealt with our acks.
func (c *consumer) hangUp() {
	c.giveBackAll(func(*delivery) bool { return true })
	if !c.transport.conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(c.life, requestTime)
	defer cancel()
	c.mu.Lock()
	last := c.lastAck
	c.mu.Unlock()
	// Failures here only mean that messages come again, or a little later.
	if last != "" { // Acks are dealt with in turn, so the answer to one more covers them all.
		_ = c.transport.confirmedAck(ctx, last)
	}
	if c.order != nil {
		c.order.stepDown(ctx)
	}
	_ = c.transport.flush(ctx)
}

func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	for {
		d, err := c.next(ctx)
		if err != nil {
			return nil, err
		}
		switch wanted, err := c.patterns.want(ctx, d); {
		case err != nil:
			d.Release()
			return nil, err
		case !wanted:
			d.Ack()
		case d.suspicious():
			return suspect{d}, nil
		default:
			return d, nil
		}
	}
}

func (c *consumer) next(ctx context.Context) (d *delivery, err error) {
	for c.closing.Err() == nil {
		if c.pulls {
			d, err = c.pull(ctx)
		} else {
			tasks.Poke(c.room)
			d, err = c.buffer.Pop(ctx, c.closing.Done())
		}
		if err != nil || d.begin() {
			return d, err
		}
	}
	return nil, bus.ErrClosed
}

func (c *consumer) Close(ctx context.Context) error {
	c.shut()
	select {
	case <-c.finished:
		return nil
	default:
	}
	time.AfterFunc(tasks.CloseTime, c.end)
	if err := tasks.Wait(ctx, c.finished); err != nil {
		return fmt.Errorf("nats: close the consumer of group %q: %w", c.group.Name, err)
	}
	return nil
}

// patterns tells the topics that a group takes from those that only its filters cover.
type patterns struct {
	turn  chan struct{}
	group bus.Group // as the server has it, with every version's patterns
	read  time.Time
}

// want asks the server before it says no, since another version may just have added a pattern.
func (p *patterns) want(ctx context.Context, d *delivery) (bool, error) {
	c := d.consumer
	topic := d.topic
	if topic == "" || c.group.Takes(topic) {
		return true, nil
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if !p.group.Takes(topic) && !p.read.After(d.arrived) {
		began := time.Now()
		remote, err := c.declare(ctx)
		if err != nil {
			return false, err
		}
		p.group, p.read = groupOf(remote.CachedInfo().Config), began
	}
	return p.group.Takes(topic), nil
}
