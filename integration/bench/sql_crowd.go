package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	crowdedMessages = 100_000
	crowdFactor     = 10 // bystanders for each of those
	bystanderID     = idPrefix + "000000000000"
)

// A crowd is a million bystanders, stored behind the messages that a run times.
// Both are published once, into a template that each run copies.
type crowd struct {
	engine
	delay    time.Duration // zero puts the bystanders in the run's own queue
	template string
}

// row compares consuming in the crowd with consuming in an empty database.
func (c *crowd) row(name, title string) row {
	return row{
		name: name, title: title, slow: true,
		messages: crowdedMessages, work: consuming{prefilled: true}, metric: rate,
		contenders: []contender{
			{role: subject, name: "reprise", setting: "defaults", open: c.open},
			reprise(c.engine).asControl("no other messages", consuming{}),
		},
		targets: []target{{{rate, 0.8, control}}},
	}
}

func waitingRow(name string, e engine) row {
	return (&crowd{engine: e}).row(name, "consume, with ten times as many waiting behind")
}

func scheduledRow(name string, e engine) row {
	return (&crowd{engine: e, delay: 24 * time.Hour}).row(name, "consume, with ten times as many scheduled")
}

func (c *crowd) open(ctx context.Context, r *run) (client, queue, error) {
	if c.template == "" {
		if err := c.fill(ctx, r); err != nil {
			return nil, nil, fmt.Errorf("fill the template: %w", err)
		}
	}
	d, err := openDatabase(ctx, r, c.engine, c.template)
	if err != nil {
		return nil, nil, err
	}
	r.progress.Add(1)
	timed := sqlQueue{d, fmt.Sprint("reprise_messages WHERE seq <= ", r.messages)} // They were the first rows.
	opened, err := openReprise(ctx, r, d.url)
	return inCrowd{opened}, timed, err
}

func (c *crowd) fill(ctx context.Context, r *run) (err error) {
	d, err := c.create(ctx, "")
	if err != nil {
		return err
	}
	defer d.db.Close()
	filler, err := openReprise(ctx, r, d.url)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, filler.transport.Close(context.WithoutCancel(ctx))) }()
	r.client = filler
	if err := r.fill(ctx); err != nil {
		return err
	}
	c.template = d.name
	return c.gather(ctx, r, filler.transport)
}

// gather publishes the bystanders.
func (c *crowd) gather(ctx context.Context, r *run, to bus.Publisher) (err error) {
	batch := toWatermill(slices.Repeat([]message{{id: bystanderID, payload: r.payload}}, 5000))
	for left := crowdFactor * r.messages; left > 0 && err == nil; left -= len(batch) {
		if batch = batch[:min(left, len(batch))]; c.delay == 0 {
			err = to.Publish(ctx, topic, batch...)
		} else {
			err = to.PublishAfter(ctx, c.delay, topic, batch...)
		}
		r.progress.Add(1)
	}
	return err
}

// inCrowd holds each bystander that reaches a handler until the consumer stops.
// Otherwise it would work on through them while the last timed acks are stored.
type inCrowd struct{ client }

func (c inCrowd) consume(ctx context.Context, handle handler) (func() error, error) {
	stopping := make(chan struct{})
	stop, err := c.client.consume(ctx, func(msg message) error {
		if msg.id != bystanderID {
			return handle(msg)
		}
		<-stopping
		return nil
	})
	return func() error {
		close(stopping)
		return stop()
	}, err
}
