package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

const (
	barePrefetch = 1000
	ackInterval  = time.Millisecond
	retriesSpent = "retries" // a header
)

type bareSetting struct {
	workers      int
	retries      []time.Duration
	writeThrough bool // suits a lone publisher, which has nobody to share a write with
	idInHeader   bool // as in Watermill's wire format; otherwise it is the message-id property
}

func (s bareSetting) String() string {
	switch {
	case s.workers > 0:
		return fmt.Sprintf("concurrency %d, prefetch %d, multiple acks", s.workers, barePrefetch)
	case s.writeThrough:
		return "confirms"
	default:
		return "pipelined confirms, joined writes"
	}
}

// bareClient is amqp091-go driven by hand. It keeps the guarantee, but does not
// reconnect, read returns or allow for a slow message.
type bareClient struct {
	bareSetting
	cascade  *cascade
	metadata map[string]string // A bare handler reads the headers where they are.
	out, in  *amqp.Channel
}

func (b *broker) bare(s bareSetting) contender {
	return b.contender(bare, "bare", s, func(_ context.Context, _ *run, q *rabbitQueue) (client, error) {
		var config amqp.Config
		if !s.writeThrough {
			config.Dial = dialJoining
		}
		publishing, consuming, err := q.dialPair(config)
		if err != nil {
			return nil, err
		}
		c := &bareClient{bareSetting: s, metadata: q.run.metadata}
		if c.out, err = publishing.Channel(); err != nil {
			return nil, err
		}
		if c.in, err = consuming.Channel(); err != nil {
			return nil, err
		}
		if err := errors.Join(c.out.Confirm(false), c.in.Qos(barePrefetch, 0, false), q.declare()); err != nil {
			return nil, err
		}
		c.cascade, err = newCascade(q)
		return c, err
	})
}

// bareWithHeader sends the same bytes as Reprise's first publish. Its distance
// from the bare client is what the wire format costs.
func (b *broker) bareWithHeader(s bareSetting) contender {
	s.idInHeader = true
	c := b.bare(s)
	c.name, c.setting = "bare+header", "as bare, but sending Reprise's bytes: the ID in Watermill's header"
	return c.asAside()
}

func (c *bareClient) publish(ctx context.Context, msgs []message) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(msgs))
	for i, msg := range msgs {
		if confirms[i], err = c.send(exchange, topic, msg, table(msg.metadata)); err != nil {
			return err
		}
	}
	return confirmed(ctx, confirms...)
}

func table(metadata map[string]string) (headers amqp.Table) {
	if len(metadata) > 0 {
		headers = make(amqp.Table, len(metadata))
	}
	for key, value := range metadata {
		headers[key] = value
	}
	return headers
}

func (c *bareClient) publishAfter(ctx context.Context, delay time.Duration, msg message) error {
	confirm, err := c.sendAfter(delay, msg, nil)
	if err != nil {
		return err
	}
	return confirmed(ctx, confirm)
}

func (c *bareClient) send(exchange, key string, msg message, headers amqp.Table) (*amqp.DeferredConfirmation, error) {
	p := amqp.Publishing{MessageId: msg.id, Body: msg.payload, Headers: headers, DeliveryMode: amqp.Persistent}
	if c.idInHeader {
		p.MessageId, p.Headers = "", amqp.Table{wamqp.DefaultMessageUUIDHeaderKey: msg.id}
		maps.Copy(p.Headers, headers)
	}
	mandatory := c.idInHeader // Reprise sets this bit too.
	return c.out.PublishWithDeferredConfirm(exchange, key, mandatory, false, p)
}

func (c *bareClient) idOf(d *amqp.Delivery) string {
	if !c.idInHeader {
		return d.MessageId
	}
	id, _ := d.Headers[wamqp.DefaultMessageUUIDHeaderKey].(string) // The tally refuses an empty one.
	return id
}

func (c *bareClient) sendAfter(delay time.Duration, msg message, headers amqp.Table) (*amqp.DeferredConfirmation, error) {
	exchange, key, err := c.cascade.route(delay)
	if err != nil {
		return nil, err
	}
	return c.send(exchange, key, msg, headers)
}

func confirmed(ctx context.Context, confirms ...*amqp.DeferredConfirmation) error {
	for _, confirm := range confirms {
		if stored, err := confirm.WaitContext(ctx); !stored {
			return errors.Join(errors.New("the broker did not confirm a message"), err)
		}
	}
	return nil
}

func (c *bareClient) consume(ctx context.Context, handle handler) (func() error, error) {
	deliveries, err := c.in.Consume(group, group, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	acks := startAcker(c.in)
	var workers errgroup.Group
	for range c.workers {
		workers.Go(func() error {
			for d := range deliveries {
				msg, tag := message{id: c.idOf(&d), payload: d.Body, metadata: c.metadata}, d.DeliveryTag
				if handle(msg) == nil {
					acks.finish(tag)
					continue
				}
				confirm, err := c.retry(msg, d.Headers)
				if err != nil {
					return err
				}
				workers.Go(func() error { // The original stays until its retry is stored.
					err := confirmed(ctx, confirm)
					if err == nil {
						acks.finish(tag)
					}
					return err
				})
			}
			return nil
		})
	}
	return func() error {
		return errors.Join(c.in.Cancel(group, false), workers.Wait(), acks.stop(), c.in.Close())
	}, nil
}

// retry keeps to the last delay once the schedule is spent. No row lasts that long.
func (c *bareClient) retry(msg message, headers amqp.Table) (*amqp.DeferredConfirmation, error) {
	spent, _ := headers[retriesSpent].(int32)
	return c.sendAfter(c.retries[min(int(spent), len(c.retries)-1)], msg, amqp.Table{retriesSpent: spent + 1})
}

// An acker sends one multiple ack, every ackInterval, for the deliveries that
// have finished in order.
type acker struct {
	finished [4 * barePrefetch]atomic.Bool // a ring, by tag
	stop     func() error                  // sends the last ack
}

func startAcker(ch *amqp.Channel) *acker {
	a := &acker{}
	stopping := make(chan struct{})
	var loop errgroup.Group
	loop.Go(func() error { return a.run(ch, stopping) })
	a.stop = func() error {
		close(stopping)
		return loop.Wait()
	}
	return a
}

func (a *acker) slot(tag uint64) *atomic.Bool { return &a.finished[tag%uint64(len(a.finished))] }

func (a *acker) finish(tag uint64) { a.slot(tag).Store(true) }

func (a *acker) run(ch *amqp.Channel, stopping <-chan struct{}) error {
	ticks := time.Tick(ackInterval)
	var upTo uint64
	for last := false; !last; {
		select {
		case <-ticks:
		case <-stopping:
			last = true
		}
		acked := upTo
		for a.slot(upTo + 1).Swap(false) {
			upTo++
		}
		if upTo > acked {
			if err := ch.Ack(upTo, true); err != nil {
				return err
			}
		}
	}
	return nil
}
