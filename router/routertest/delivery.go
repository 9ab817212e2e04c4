package routertest

import (
	"context"
	"errors"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// A consumer hands over deliveries as the clock admits them.
type consumer struct {
	bus.Consumer
	wire *transport
}

func (c *consumer) Next(ctx context.Context) (bus.Delivery, error) {
	for {
		inner, err := c.Consumer.Next(ctx)
		if err != nil {
			return nil, err
		}
		info, ours := c.wire.resolve(inner.Info())
		if !ours {
			inner.Ack()
			continue
		}
		msg := inner.Message()
		if err := c.wire.clock.admit(ctx, info, msg.UUID); err != nil {
			inner.Release()
			return nil, err
		}
		c.wire.timeline.begin(info, msg)
		if c.wire.faults.duplicates(arrival{info.Group, msg.UUID}) {
			c.wire.timeline.note(info.Group + " is given a duplicate of " + msg.UUID)
			// A message that was stored once can fail only on a closed transport.
			_ = c.wire.sendTo(context.WithoutCancel(ctx), address{info.Group, info.Topic}, msg)
		}
		return &delivery{inner, c.wire, info}, nil
	}
}

// A delivery puts its verb on the timeline.
type delivery struct {
	bus.Delivery
	wire *transport
	info bus.Info
}

func (d *delivery) Info() bus.Info { return d.info }

func (d *delivery) Ack() {
	if d.wire.faults.crashes(d.info.Group) {
		d.settle(Crashed, 0, nil)
		d.Delivery.Release()
		return
	}
	d.settle(Acked, 0, nil)
	d.Delivery.Ack()
}

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	if next.Attempt > d.info.Attempt {
		d.settle(Retried, delay, next.History)
	} else {
		d.settle(Snoozed, delay, nil)
	}
	d.wire.clock.expect(delay)
	d.Delivery.Retry(delay, next)
}

func (d *delivery) DeadLetter(last bus.Info) {
	d.settle(Dead, 0, last.History)
	d.Delivery.DeadLetter(last)
}

func (d *delivery) Release() {
	d.settle(Released, 0, nil)
	d.Delivery.Release()
}

func (d *delivery) settle(fate Fate, delay time.Duration, history []bus.Failure) {
	d.wire.timeline.amend(d.Message(), func(a *Attempt) {
		a.Fate, a.Delay, a.Took = fate, delay, d.wire.timeline.now()-a.At
		if a.Err == nil && len(history) > 0 { // The failure arose outside the middleware.
			a.Err = errors.New(history[len(history)-1].Error)
		}
	})
	d.wire.clock.settled()
}
