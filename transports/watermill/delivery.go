package watermill

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A delivery is settled in one way, wherever it came from: its successor goes into
// the store, and then its original is acknowledged.
type delivery struct {
	arrival
	consumer *consumer
	own      *bus.Message // the holder's copy
	claim    func() bool  // reports, once, that the consumer has not released the original
}

// hold returns a delivery that is released if the consumer lets go before it is settled.
func (c *consumer) hold(a arrival) bus.Delivery {
	d := &delivery{a, c, clone(a.msg), context.AfterFunc(c.holding, a.original.Release)}
	if stored, ok := a.original.(bus.Suspect); ok {
		return suspect{d, stored}
	}
	return d
}

func (d *delivery) Message() *bus.Message { return d.own }
func (d *delivery) Info() bus.Info        { return d.info }

func (d *delivery) Ack()     { d.answer(d.original.Ack) }
func (d *delivery) Release() { d.answer(d.original.Release) }

// answer carries out a verb that does not block, unless the consumer is closing.
func (d *delivery) answer(verb func()) {
	if c := d.consumer; c.taking.Err() == nil && c.settling.Enter() {
		defer c.settling.Leave()
		d.finish(verb)
	}
}

func (d *delivery) Retry(delay time.Duration, next bus.Info) {
	c, due, parcel := d.consumer, time.Now().Add(delay), pack(d.msg, next)
	d.replace(func() error {
		return c.config.Store.PublishAfter(c.holding, time.Until(due), parcelTopic(c.group), parcel)
	})
}

func (d *delivery) DeadLetter(last bus.Info) {
	c := d.consumer
	letter := storable(bus.NewDeadLetter(d.msg, last), c.group)
	d.replace(func() error { return c.config.Store.AddDeadLetters(c.holding, c.group, letter) })
}

// replace acknowledges the original once its successor is stored. Until then it keeps
// the original, which if released would come straight back and fail again.
func (d *delivery) replace(storeSuccessor func() error) {
	c, warned := d.consumer, false
	warn := func(err error, _ time.Duration) {
		if !warned {
			c.config.Logger.Warn("reprise: cannot store a retry or dead letter; holding the message and trying again",
				"group", c.group, "topic", d.info.Topic, "id", d.msg.UUID, "error", err)
		}
		warned = true
	}
	if c.taking.Err() != nil {
		return
	}
	c.settling.Start(func() {
		if backoff.RetryNotify(storeSuccessor, tasks.Pacing(c.holding), warn) == nil {
			d.finish(d.original.Ack)
		}
	})
}

func (d *delivery) finish(answer func()) {
	if d.claim() {
		answer()
		<-d.consumer.slots
	}
}

// A suspect is a delivery that the store suspects of ending the process.
type suspect struct {
	*delivery
	stored bus.Suspect
}

func (s suspect) BeginTrial(ctx context.Context) (int, error) { return s.stored.BeginTrial(ctx) }
func (s suspect) EndTrial(ctx context.Context) error          { return s.stored.EndTrial(ctx) }
