package nats

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/keyed"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// An order keeps each key's messages in line for an ordered group.
//
// The server pins the group to one instance. But after a handover or a lost connection
// it sends new messages before it redelivers older ones. So whenever the deliveries
// have a gap, what arrives is set aside until we hold everything that the server has
// out, and only then is it put in line.
type order struct {
	consumer  *consumer
	outOfStep chan struct{}

	mu       sync.Mutex
	lines    *keyed.Lines[*delivery] // replaced when we abdicate
	last     uint64                  // the server's count of deliveries, as of our latest
	inStep   bool
	setAside []*delivery
}

// A turn is a keyed delivery's place in line.
type turn struct {
	order *order
	lines *keyed.Lines[*delivery]
	key   string
}

func newOrder(c *consumer) *order {
	return &order{consumer: c, outOfStep: make(chan struct{}, 1), lines: &keyed.Lines[*delivery]{}}
}

func (o *order) arrive(d *delivery, fresh bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	count := d.meta.Sequence.Consumer
	o.inStep, o.last = o.inStep && count == o.last+1, count
	switch {
	case !fresh:
	case o.inStep:
		o.lineUp(d)
	default:
		o.setAside = append(o.setAside, d)
		tasks.Poke(o.outOfStep)
	}
}

func (o *order) lineUp(d *delivery) {
	if d.key != "" {
		d.turn = &turn{o, o.lines, d.key}
	}
	if o.lines.Join(d.key, d) {
		o.consumer.buffer.Push(d)
	}
}

// keepInStep catches up after each gap, until the consumer closes.
func (o *order) keepInStep() {
	c := o.consumer
	for tasks.Wait(c.closing, o.outOfStep) == nil {
		for began := time.Now(); !o.catchUp() && c.closing.Err() == nil; {
			if time.Since(began) > 2*c.lease { // Another instance has some, and may be waiting for ours.
				o.abdicate()
			}
			select {
			case <-time.After(min(time.Since(began)/4+5*time.Millisecond, 250*time.Millisecond)):
			case <-c.closing.Done():
			}
		}
	}
}

// catchUp lines up what was set aside, if we hold all that the server has out.
func (o *order) catchUp() (done bool) {
	c := o.consumer
	ctx, cancel := context.WithTimeout(c.closing, requestTime)
	defer cancel()
	info, err := c.remote.Info(ctx)

	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.setAside) == 0 {
		return true
	}
	// One whose ack is under way, or that runs on from before we abdicated, does not count.
	now := time.Now()
	ours := c.holding(func(d *delivery) bool {
		return d.state != settled && now.Before(d.expires) && (d.turn == nil || d.turn.lines == o.lines)
	})
	if err != nil || info.Delivered.Consumer != o.last || info.NumAckPending != len(ours) {
		return false
	}
	slices.SortFunc(o.setAside, byPlace)
	for _, d := range o.setAside {
		o.lineUp(d)
	}
	o.inStep, o.setAside = true, nil
	return true
}

// abdicate gives back all that no worker has, since another instance may be ahead of us.
func (o *order) abdicate() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines, o.inStep, o.setAside = &keyed.Lines[*delivery]{}, false, nil
	o.consumer.giveBackAll(func(d *delivery) bool { return d.state == waiting })
}

// stepDown lets a standby take over at once.
func (o *order) stepDown(ctx context.Context) {
	c := o.consumer
	o.mu.Lock()
	last := o.last
	o.mu.Unlock()
	if info, err := c.remote.Info(ctx); err != nil || last == 0 || info.Delivered.Consumer != last { // It is not ours.
		return
	}
	if stream, err := c.transport.js.Stream(ctx, c.transport.layout.mainStream()); err == nil {
		_ = stream.UnpinConsumer(ctx, c.name, priorityGroup) // The pin lapses anyway.
	}
}

// finish passes the turn on once the ack is confirmed. If that were lost, the message
// would come again after its key had moved on.
func (t *turn) finish(d *delivery) {
	c := d.consumer
	err := c.transport.persist(c.life, func(ctx context.Context) error {
		if !d.isHeld() {
			return jetstream.ErrConsumerDeleted
		}
		return c.transport.confirmedAck(ctx, d.answerTo)
	})
	if err != nil {
		return
	}
	d.forget("")
	if next, ok := t.lines.Leave(t.key); ok {
		c.buffer.Push(next)
	}
}

// again offers the message as a new delivery after a delay, keeping its turn and its lease.
func (t *turn) again(d *delivery, delay time.Duration, info bus.Info) {
	c := d.consumer
	t.order.mu.Lock()
	defer t.order.mu.Unlock()
	if !d.claim() {
		return
	}
	if t.lines != t.order.lines {
		d.nak(0)
		return
	}
	c.mu.Lock()
	fresh := &delivery{consumer: c, received: d.received, expires: d.expires, turn: t, info: &info}
	fresh.rest()
	c.held[d.meta.Sequence.Stream] = fresh
	c.mu.Unlock()
	c.storing.Start(func() {
		select {
		case <-time.After(delay):
			c.buffer.Push(fresh)
		case <-c.closing.Done():
		}
	})
}
