package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/stash"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// keptCopy is the largest payload that a waiting delivery keeps decoded as well.
const keptCopy = 4 << 10

// A delivery is a received message that a session has yet to settle.
type delivery struct {
	received
	session *session
	slot    *slot
	payload stash.Payload // the body, while it is resting
	resting bool
	key     string    // in an ordered group
	turn    time.Time // when its key's turn began

	msg     *bus.Message
	info    bus.Info
	began   time.Time // zero until a worker has it
	settled atomic.Bool
}

// begin reports whether a worker can have the delivery.
func (d *delivery) begin() bool {
	s := d.session
	if d.tenure().Err() != nil || !d.wake() || d.msg == nil && !d.open() {
		return false
	}
	if s.inHand.Add(1); s.retired.Load() { // In this order, so that quiesce cannot miss it.
		s.inHand.Add(-1)
		return false
	}
	d.began = time.Now()
	return true
}

// rest hands the body to the stash, for as long as the delivery waits. Without acks the
// stash would have the only copy, so such a consumer stops its subscription instead.
func (d *delivery) rest() {
	if d.session.consumer.source.NoAck {
		return
	}
	if len(d.Body) > keptCopy {
		d.msg = nil
	}
	if d.payload, d.resting = d.session.stash.Put(d.Body), true; d.payload.InFile() {
		d.Body, d.msg = nil, nil
	}
}

// wake undoes rest. If the body is lost, it ends the session, and the broker sends it again.
func (d *delivery) wake() bool {
	if !d.resting {
		return true
	}
	s := d.session
	var err error
	if d.Body, err = s.stash.Take(&d.payload); err != nil {
		s.fail(err)
	}
	return err == nil
}

// open decodes the delivery. One that cannot be decoded becomes a
// dead letter instead.
func (d *delivery) open() bool {
	if d.info.Attempt == 0 { // A delivery that has rested is opened again.
		d.info = d.readInfo()
	}
	var err error
	if d.msg, err = d.message(d.session.consumer.source.marshaler); err != nil {
		d.DeadLetter(d.blame(d.info, fmt.Errorf("the marshaler rejected the message: %w", err)))
	}
	return err == nil
}

func (d *delivery) readInfo() bus.Info {
	c := d.session.consumer
	t := c.transport

	// Other programs copy headers when they pass a message on, so an envelope
	// counts only if it names this group or has just left the cascade.
	info, sealed := d.readEnvelope()
	scheduled := d.Exchange == t.layout.scheduled || strings.HasPrefix(d.Exchange, t.layout.entry+".")
	if sealed && (info.Group == c.source.Name || info.Group == "" && scheduled) {
		d.unseal(t.layout, info)
	} else {
		info = bus.Info{Topic: c.source.topicOf(&d.Delivery), Attempt: 1}
	}
	info.Group, info.Native = c.source.Name, &d.received
	return info
}

// tenure ends when the broker takes the message back, which without acks it never does.
func (d *delivery) tenure() context.Context {
	if c := d.session.consumer; c.source.NoAck {
		return c.life
	}
	return d.session.live
}

func (d *delivery) Message() *bus.Message { return d.msg }
func (d *delivery) Info() bus.Info        { return d.info }

func (d *delivery) Ack() {
	if d.claim() {
		d.session.finish(d)
		d.end()
	}
}

func (d *delivery) Release() {
	if d.session.consumer.source.Ordered { // Requeueing would change the order.
		d.again(0, d.info)
	} else if d.claim() {
		d.session.ledger.settle(d.slot, toRelease)
		d.end()
	}
}

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	if d.key != "" {
		d.hold(delay, next)
		return
	}
	d.replace("retry", d.retrying(delay, next))
}

func (d *delivery) DeadLetter(last bus.Info) {
	d.replace("dead letter", func(ctx context.Context) error { return d.storeDeadLetter(ctx, last) })
}

// claim reports whether this is the delivery's first verb.
func (d *delivery) claim() bool {
	if !d.settled.CompareAndSwap(false, true) {
		return false
	}
	if !d.began.IsZero() {
		d.session.consumer.pace.Observe(time.Since(d.began), len(d.Body))
	}
	return true
}

// end follows the effect of a verb.
func (d *delivery) end() {
	if !d.began.IsZero() {
		d.session.inHand.Add(-1)
	}
}

// replace acknowledges the delivery once its successor is stored. Until then it
// stays with us and keeps its place in the window. If the session ends first,
// the broker has the original back.
func (d *delivery) replace(successor string, store func(context.Context) error) {
	if !d.claim() {
		return
	}
	s, c := d.session, d.session.consumer
	c.storing.Start(func() {
		defer d.end()
		if !c.transport.tasks.Enter() {
			return
		}
		defer c.transport.tasks.Leave()
		ctx := d.tenure()
		err := store(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, bus.ErrClosed) {
			c.transport.config.Logger.Warn("reprise: rabbitmq: could not store a "+successor+"; holding the message and trying again",
				"group", c.source.Name, "topic", d.info.Topic, "error", err)
			trying, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(c.closing, stop)()
			err = backoff.Retry(func() error { return store(ctx) }, tasks.Pacing(trying))
		}
		if err == nil {
			s.finish(d)
		}
	})
}

// retrying makes the retry at once, since that would grow a new goroutine's stack, and
// returns the function that stores it.
func (d *delivery) retrying(delay time.Duration, next bus.Info) func(context.Context) error {
	c := d.session.consumer
	t := c.transport
	p, tiers := d.successor(t.layout, next), cascade(delay)
	t.layout.aim(p, tiers, toGroup, c.source.key)
	return func(ctx context.Context) error {
		if size := frameSize(&p.Publishing); size+deathRoom > t.frameLimit {
			return d.giveUp(ctx, fmt.Errorf("headers of %d bytes leave no room for a retry", size), next)
		}
		err := d.store(ctx, p, tiers...)
		if t.config.NoDeclare && len(tiers) > 0 && errors.Is(p.err, bus.ErrUnroutable) {
			return d.giveUp(ctx, errNoTier(delay), next)
		}
		return err
	}
}

// giveUp stores a dead letter in place of a retry that cannot be made.
func (d *delivery) giveUp(ctx context.Context, why error, next bus.Info) error {
	return d.storeDeadLetter(ctx, d.blame(d.info, fmt.Errorf("%w; after: %s", why, lastError(next))))
}

func (d *delivery) storeDeadLetter(ctx context.Context, last bus.Info) error {
	c := d.session.consumer
	t := c.transport
	p := d.successor(t.layout, last)
	// Huge foreign headers cost the letter its earlier history, and then its envelope.
	if frameSize(&p.Publishing) > t.frameLimit {
		last.History = last.History[max(len(last.History)-1, 0):]
		p = d.successor(t.layout, last)
	}
	if frameSize(&p.Publishing) > t.frameLimit {
		p.Headers = usersHeaders(p.Headers, 0)
	}
	p.exchange, p.key = t.layout.direct, t.layout.deadQueue(c.source.Name)
	return d.store(ctx, p)
}

// store sends a successor, and declares the group again if its queue has gone.
func (d *delivery) store(ctx context.Context, p *parcel, tiers ...tier) error {
	c := d.session.consumer
	c.transport.sender.send(ctx, []*parcel{p}, tiers...)
	if errors.Is(p.err, bus.ErrUnroutable) {
		return errors.Join(fmt.Errorf("exchange %q has no queue for it", p.exchange), c.transport.topology.declareGroup(ctx, c.source))
	}
	return p.err
}

// blame records a cause for a dead letter that the router does not know of.
func (d *delivery) blame(info bus.Info, cause error) bus.Info {
	d.session.consumer.transport.config.Logger.Error("reprise: dead letter",
		"group", info.Group, "topic", info.Topic, "attempt", info.Attempt, "error", cause)
	return info.WithFailure(cause)
}

func lastError(info bus.Info) string {
	return bus.NewDeadLetter(nil, info).Error
}
