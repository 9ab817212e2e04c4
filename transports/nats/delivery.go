package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/stash"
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

// A received message is one as the server sent it.
type received struct {
	topic    string // empty unless it came under one
	key      string // in an ordered group
	header   nats.Header
	data     []byte
	answerTo answerTo
	meta     *jetstream.MsgMetadata
	arrived  time.Time
}

// A delivery is a message that the server is waiting to hear about.
type delivery struct {
	consumer *consumer
	received
	payload stash.Payload // the data, until a worker has it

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
	return ours && !lapsed && d.wake()
}

// rest hands the data to the stash, for as long as the delivery waits.
func (d *delivery) rest() {
	if d.payload = d.consumer.stash.Put(d.data); d.payload.InFile() {
		d.data = nil
	}
}

// wake undoes rest. If the data is lost, the server sends it again.
func (d *delivery) wake() bool {
	c := d.consumer
	data, err := c.stash.Take(&d.payload)
	if err == nil {
		d.data = data
		return true
	}
	c.transport.config.Logger.Warn("reprise: nats: a message will come again", "consumer", c.name, "error", err)
	if d.giveBack(0); c.order != nil {
		c.order.abdicate()
	}
	return false
}

// decode returns a copy of the message as it was received.
func (d *delivery) decode() *bus.Message {
	return decode(d.header, d.data, func() string {
		return fmt.Sprintf("%s-%d-%d", d.meta.Stream, d.meta.Sequence.Stream, d.meta.Timestamp.UnixNano())
	})
}

func (d *delivery) sealed() bus.Info {
	info, _ := envelope.Decode(d.header.Get(envelope.Header))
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
	if d.topic != "" {
		info = bus.Info{Topic: d.topic, Attempt: 1, Due: info.Due}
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
	m := seal(t.layout.to(d.consumer.name), d.decode(), next)
	if delay > 0 {
		m = t.delayed(m, delay)
	}
	d.replace("retry", func(ctx context.Context) error { return t.store(ctx, m) })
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
	c.pace.Observe(time.Since(d.began), len(d.data))
	return true
}

func (d *delivery) ack() {
	if d.isHeld() {
		d.consumer.transport.ack(d.answerTo)
		d.forget(d.answerTo)
	}
}

func (d *delivery) nak(delay time.Duration) {
	d.consumer.mu.Lock()
	expires := d.expires
	d.consumer.mu.Unlock()
	d.forget("")                    // first, since it may come straight back
	if time.Now().Before(expires) { // Otherwise it may be another instance's.
		d.consumer.transport.nak(d.answerTo, delay)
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

func (d *delivery) forget(acked answerTo) {
	c := d.consumer
	c.stash.Drop(&d.payload)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[d.meta.Sequence.Stream] != d {
		return
	}
	if delete(c.held, d.meta.Sequence.Stream); acked != "" {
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
