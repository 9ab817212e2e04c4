package memory

import (
	"context"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// A consumer takes straight from its group's queue, and remembers what it has
// handed over so that Close can release it.
type consumer struct {
	transport *Transport
	group     *group
	pulls     bool
	life      context.Context // ends with Close, the transport's or its own
	cancel    context.CancelFunc
	leave     func()

	mu   sync.Mutex
	held delivery // the sentinel of a ring, oldest first
}

func newConsumer(t *Transport, g *group, pulls bool) *consumer {
	c := &consumer{transport: t, group: g, pulls: pulls}
	c.life, c.cancel = context.WithCancel(t.life)
	g.consumers.Add(1)
	c.leave = sync.OnceFunc(func() { g.consumers.Add(-1) })
	c.held.prev, c.held.next = &c.held, &c.held
	return c
}

func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	e, err := c.take(ctx)
	if err != nil {
		return nil, err
	}
	d := &delivery{consumer: c, entry: e, topic: e.topic, info: e.info}
	e.copyTo(&d.msg)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		c.group.ready.PushFront(e)
		return nil, bus.ErrClosed
	}
	d.prev, d.next = c.held.prev, &c.held
	d.prev.next, d.next.prev = d, d
	return d, nil
}

func (c *consumer) take(ctx context.Context) (*entry, error) {
	if c.pulls && c.life.Err() == nil {
		return c.group.ready.TryPop()
	}
	return c.group.ready.Pop(ctx, c.life.Done())
}

func (c *consumer) Close(context.Context) error {
	c.cancel()
	c.leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	for d := c.held.prev; d != &c.held; d = c.held.prev {
		d.unlink()
		c.group.ready.PushFront(d.entry)
	}
	return nil
}

type delivery struct {
	consumer   *consumer
	entry      *entry // ours only until it is settled
	topic      string
	info       *bus.Info
	msg        bus.Message
	prev, next *delivery // nil once settled
}

func (d *delivery) Message() *bus.Message { return &d.msg }

func (d *delivery) Info() bus.Info {
	info := bus.Info{Topic: d.topic, Attempt: 1}
	if d.info != nil {
		info = *d.info
	}
	info.Group = d.consumer.group.Name
	return info
}

func (d *delivery) Ack() {
	if d.settle() {
		d.consumer.group.finish(d.entry)
		d.entry.letGo()
	}
}

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	if d.settle() {
		g, e := d.consumer.group, d.entry.with(&next)
		d.consumer.transport.delayed.after(delay, func() { g.ready.Push(e) })
	}
}

func (d *delivery) DeadLetter(last bus.Info) {
	if d.settle() {
		d.consumer.group.dead.add(d.entry.with(&last))
		d.consumer.group.finish(d.entry)
	}
}

func (d *delivery) Release() {
	if d.settle() {
		d.consumer.group.ready.PushFront(d.entry)
	}
}

// settle reports whether the delivery was still its holder's to settle.
func (d *delivery) settle() bool {
	d.consumer.mu.Lock()
	defer d.consumer.mu.Unlock()
	if d.next == nil {
		return false
	}
	d.unlink()
	return true
}

func (d *delivery) unlink() {
	d.prev.next, d.next.prev = d.next, d.prev
	d.prev, d.next = nil, nil
}
