package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// tooLargeWait puts off a message from another program that leaves no room for an envelope.
const tooLargeWait = time.Hour

type state int

const (
	waiting state = iota // for a worker, or for its key's turn
	running
	settled // a verb has been called
)

// A delivery is a message that the server is waiting to hear about.
type delivery struct {
	consumer *consumer
	raw      jetstream.Msg
	meta     *jetstream.MsgMetadata
	arrived  time.Time

	// Guarded by the consumer's lock.
	state   state
	expires time.Time // the lease lasts at least until then

	began time.Time
	msg   *bus.Message
	turn  *turn     // in an ordered group, if it has a key
	info  *bus.Info // of a retry that waited in the process
}

// begin reports whether a worker can have the delivery.
func (d *delivery) begin() bool {
	c := d.consumer
	d.began = time.Now()
	c.mu.Lock()
	ours, lapsed := d.state == waiting, d.began.After(d.expires)
	if ours && !lapsed {
		d.state = running
	}
	c.mu.Unlock()
	switch {
	case ours && lapsed && c.order != nil:
		c.order.abdicate()
	case ours && lapsed:
		c.giveBackAll(func(other *delivery) bool { return other == d })
	}
	return ours && !lapsed
}

// decode returns a copy of the message as it was received.
func (d *delivery) decode() *bus.Message {
	return decode(d.raw.Headers(), d.raw.Data(), func() string {
		return fmt.Sprintf("%s-%d-%d", d.meta.Stream, d.meta.Sequence.Stream, d.meta.Timestamp.UnixNano())
	})
}

func (d *delivery) sealed() bus.Info {
	info, _ := envelope.Decode(d.raw.Headers().Get(envelope.Header))
	info.Attempt = max(info.Attempt, 1)
	return info
}

func (d *delivery) Message() *bus.Message {
	if d.msg == nil {
		d.msg = d.decode()
	}
	return d.msg
}

// Info trusts an envelope on a topic only for its due time, since other programs copy headers.
func (d *delivery) Info() bus.Info {
	if d.info != nil {
		return *d.info
	}
	info := d.sealed()
	if topic, ok := d.consumer.transport.layout.topicOf(d.raw.Subject()); ok {
		info = bus.Info{Topic: topic, Attempt: 1, Due: info.Due}
	}
	info.Group = d.consumer.group.Name
	return info
}

func (d *delivery) Ack() {
	if d.turn != nil {
		d.replace("ack", func(context.Context) error { return nil })
	} else if d.claim() {
		d.ack()
	}
}

func (d *delivery) Release() {
	if d.turn != nil {
		d.turn.again(d, 0, d.Info())
	} else {
		d.giveBack(0)
	}
}

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	if d.turn != nil {
		d.turn.again(d, delay, next)
		return
	}
	t := d.consumer.transport
	d.replace("retry", func(ctx context.Context) error {
		m := seal(t.layout.to(d.consumer.name), d.decode(), next)
		if delay > 0 {
			m = t.delayed(m, delay)
		}
		return t.store(ctx, m)
	})
}

func (d *delivery) DeadLetter(last bus.Info) {
	t := d.consumer.transport
	d.replace("dead letter", func(ctx context.Context) error {
		return t.store(ctx, seal(t.layout.dead(d.consumer.group.Name), d.decode(), last))
	})
}

// claim reports whether this is the delivery's first verb, and in time.
func (d *delivery) claim() bool {
	c := d.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.state != running {
		return false
	}
	d.state = settled
	c.pace.Observe(time.Since(d.began), len(d.raw.Data()))
	return true
}

// ack and nak ignore a lost connection, after which the message comes again.
func (d *delivery) ack() {
	if d.isHeld() {
		_ = d.raw.Ack()
		d.forget(d.raw)
	}
}

func (d *delivery) nak(delay time.Duration) {
	d.consumer.mu.Lock()
	expires := d.expires
	d.consumer.mu.Unlock()
	d.forget(nil)                   // first, since it may come straight back
	if time.Now().Before(expires) { // Otherwise it may be another instance's.
		_ = d.raw.NakWithDelay(delay)
	}
}

func (d *delivery) giveBack(delay time.Duration) {
	if d.claim() {
		d.nak(delay)
	}
}

// isHeld is false once the delivery's consumer has been deleted.
func (d *delivery) isHeld() bool {
	c := d.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[d.meta.Sequence.Stream] == d
}

func (d *delivery) forget(acked jetstream.Msg) {
	c := d.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[d.meta.Sequence.Stream] != d {
		return
	}
	if delete(c.held, d.meta.Sequence.Stream); acked != nil {
		c.lastAck = acked
	}
	tasks.Poke(c.room)
}

// replace acknowledges the delivery once its successor is stored. Until then it keeps
// its lease and its place in the window.
func (d *delivery) replace(successor string, store func(context.Context) error) (begun bool) {
	c := d.consumer
	return d.claim() && c.storing.Start(func() {
		err := store(c.life)
		if err != nil && c.closing.Err() == nil && !errors.Is(err, bus.ErrClosed) {
			c.transport.config.Logger.Warn("reprise: nats: could not store a "+successor+"; holding the message and trying again", "consumer", c.name, "error", err)
			err = backoff.Retry(func() error {
				err := store(c.life)
				if errors.Is(err, bus.ErrTooLarge) && d.turn == nil {
					return backoff.Permanent(err)
				}
				return err
			}, tasks.Pacing(c.closing))
		}
		switch {
		case errors.Is(err, bus.ErrTooLarge) && d.turn == nil: // It stays in the stream until max_payload is raised.
			d.nak(tooLargeWait)
		case err != nil: // The consumer is closing, and will release it.
		case d.turn != nil:
			d.turn.finish(d)
		default:
			d.ack()
		}
	})
}
