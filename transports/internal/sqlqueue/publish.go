package sqlqueue

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
)

// MaxPayload is the largest payload in bytes.
const MaxPayload = 64 << 20

// One commit takes calls until it has this many messages or bytes.
const (
	commitMessages = 5000
	commitBytes    = 16 << 20
)

// A call is one Publish or PublishAfter.
type call struct {
	ctx       context.Context
	topic     string
	scheduled bool
	records   []Record
	size      int

	refused error // set by routing
	done    chan error
}

// Publish implements [bus.Publisher]. Concurrent calls share a commit.
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return bus.PublishFunc(t.publish).Publish(ctx, topic, msgs...)
}

// PublishAfter implements [bus.Publisher].
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	return bus.PublishFunc(t.publish).PublishAfter(ctx, delay, topic, msgs...)
}

func (t *Transport) publish(ctx context.Context, out bus.Outgoing) error {
	if joined, err := t.publishInInbox(ctx, out); joined {
		return err
	}
	c, err := t.newCall(ctx, out)
	if c == nil {
		return err
	}
	if err := t.calls.Admit(ctx); err != nil {
		return err
	}
	defer t.calls.Leave()
	select {
	case t.uncommitted <- c:
		select {
		case err = <-c.done:
		case <-ctx.Done():
			err = ctx.Err()
		case <-t.life.Done():
			err = bus.ErrClosed
		}
	case <-ctx.Done():
		err = ctx.Err()
	case <-t.life.Done():
		err = bus.ErrClosed
	}
	return t.failure(c, err)
}

// PublisherOn returns a publisher whose messages are part of the caller's transaction.
func PublisherOn(t *Transport, conn Conn) bus.Publisher {
	return bus.PublishFunc(func(ctx context.Context, out bus.Outgoing) error {
		c, err := t.newCall(ctx, out)
		if c == nil {
			return err
		}
		r, err := t.currentRoutes(ctx, conn)
		if err == nil {
			if records := t.route(nil, r, c); len(records) > 0 {
				err = conn.Insert(ctx, records)
			}
		}
		return t.failure(c, cmp.Or(err, c.refused))
	})
}

// newCall returns nil if there is nothing to store.
func (t *Transport) newCall(ctx context.Context, out bus.Outgoing) (*call, error) {
	err := cmp.Or(t.calls.Check(ctx), bus.CheckPublish(out.Delay, out.Topic, out.Messages, MaxPayload))
	if err != nil || len(out.Messages) == 0 {
		return nil, err
	}
	c := &call{ctx: ctx, topic: out.Topic, scheduled: out.Scheduled, records: make([]Record, len(out.Messages)), done: make(chan error, 1)}
	var sealed string
	if out.Scheduled {
		sealed = envelope.Encode(bus.Info{Topic: out.Topic, Attempt: 1, Due: time.Now().Add(max(out.Delay, 0))})
	}
	for i, msg := range out.Messages {
		r := newRecord(out.Topic, msg)
		if out.Scheduled {
			r.Queue, r.Delay, r.Line, r.Envelope = scheduledQueue, micros(out.Delay), 0, sealed
		}
		c.records[i], c.size = r, c.size+r.size()
	}
	return c, nil
}

func (t *Transport) failure(c *call, err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, bus.ErrUnroutable) {
		err = t.explain(err)
	}
	return bus.NewPublishError(c.topic, len(c.records), err)
}

// route appends the rows that a call comes to.
func (t *Transport) route(records []Record, r *routes, c *call) []Record {
	if c.refused = nil; c.scheduled {
		return append(records, c.records...)
	}
	targets := r.match(c.topic)
	if len(targets) == 0 && t.config.Unroutable == bus.RefuseUnroutable {
		c.refused = bus.ErrUnroutable
	}
	for _, record := range c.records {
		if records = fanOut(records, record, targets); len(targets) == 0 && t.config.Unroutable == bus.ParkUnroutable {
			records = append(records, record.parked())
		}
	}
	return records
}

// commitCalls stores calls until the transport closes. Those that arrive during
// one commit make up the next, so none waits for a timer.
func (t *Transport) commitCalls() {
	for {
		var calls []*call
		select {
		case c := <-t.uncommitted:
			calls = append(calls, c)
		case <-t.life.Done():
			return
		}
		runtime.Gosched() // Those whom the last commit woke are about to call again.
		for n, size := len(calls[0].records), calls[0].size; len(t.uncommitted) > 0 && n < commitMessages && size < commitBytes; {
			c := <-t.uncommitted
			calls, n, size = append(calls, c), n+len(c.records), size+c.size
		}
		err := t.persist(t.life, func(ctx context.Context) error {
			calls = slices.DeleteFunc(calls, func(c *call) bool { return c.ctx.Err() != nil })
			return t.commit(ctx, calls)
		})
		for _, c := range calls {
			c.done <- cmp.Or(err, c.refused)
		}
	}
}

// commit routes the calls by the table that it knows, and again if that has changed.
func (t *Transport) commit(ctx context.Context, calls []*call) (err error) {
	if len(calls) == 0 {
		return nil
	}
	for r := t.routes.Load(); ; r = nil {
		if r == nil {
			if r, err = t.readRoutes(ctx); err != nil {
				return err
			}
		}
		size := 0
		for _, c := range calls {
			size += len(c.records) * max(len(r.match(c.topic)), 1)
		}
		records := make([]Record, 0, size)
		for _, c := range calls {
			records = t.route(records, r, c)
		}
		if err = t.db.InsertRouted(ctx, r.version, records); !errors.Is(err, ErrRoutesChanged) {
			t.alarms.announce(records)
			return err
		}
	}
}

func (t *Transport) readRoutes(ctx context.Context) (r *routes, err error) {
	err = t.db.Read(ctx, func(conn Conn) (err error) {
		r, err = t.currentRoutes(ctx, conn)
		return err
	})
	return r, err
}
