package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// An ordered group's queue has a single active consumer, which keeps each key's
// messages in line within its window.
//
// The window is the same for every instance and never changes. The broker puts
// what a consumer gave back behind anything given back earlier, so the order
// survives only if the next consumer takes all of that at once.
const (
	singleActive  = "x-single-active-consumer"
	orderedWindow = 1024
)

var errRenew = errors.New("a message has been held for most of the consumer timeout")

// lineUp lets a delivery through if it is its key's turn.
func (s *session) lineUp(d *delivery) {
	if !d.open() {
		return
	}
	d.key = bus.KeyOf(d.msg)
	if d.rest(); s.lines.Join(d.key, d) {
		s.offer(d)
	}
}

// offer begins a delivery's turn.
func (s *session) offer(d *delivery) {
	d.turn = time.Now()
	s.consumer.buffer.Push(d)
}

// finish acknowledges a delivery, and passes its key's turn on.
func (s *session) finish(d *delivery) {
	s.ledger.settle(d.slot, toAck)
	if next, ok := s.lines.Leave(d.key); ok {
		s.offer(next)
	}
}

// hold keeps a keyed delivery, and its key's turn, in the process for a delay. A
// tier would let the key's next message overtake it.
func (d *delivery) hold(delay time.Duration, next bus.Info) {
	s := d.session
	if limit := s.consumer.transport.config.ConsumerTimeout / 2; time.Since(d.turn)+delay > limit {
		cause := fmt.Errorf("waiting %v more would hold its key for over %v, the limit for an ordered group on RabbitMQ", delay, limit)
		if next.Attempt > d.info.Attempt {
			cause = fmt.Errorf("%w; after: %s", cause, lastError(next))
		}
		d.DeadLetter(d.blame(d.info, cause))
		return
	}
	d.again(delay, next)
}

// again offers the same message as a new delivery, after a delay.
func (d *delivery) again(delay time.Duration, info bus.Info) {
	if !d.claim() {
		return
	}
	defer d.end()
	s, c := d.session, d.session.consumer
	fresh := &delivery{received: d.received, session: s, slot: d.slot, key: d.key, turn: d.turn, info: info}
	fresh.info.Native = &fresh.received
	fresh.rest()
	c.transport.tasks.Start(func() {
		select {
		case <-time.After(delay):
			c.buffer.Push(fresh)
		case <-s.live.Done():
		}
	})
}

// reviewHeld ends the session before the broker would, which could hand a key to
// another instance under a running handler.
func (s *session) reviewHeld() error {
	if since, ok := s.ledger.oldest(); ok && time.Since(since) > s.consumer.transport.config.ConsumerTimeout*3/4 {
		return errRenew
	}
	return nil
}

// quiesce hands over no more of an ordered session's deliveries, and waits for
// those in hand. The next session starts with the same messages.
func (s *session) quiesce(ctx context.Context) {
	s.retired.Store(true)
	for s.inHand.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}
