package rabbitmq

import (
	"context"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Publish implements [bus.Publisher]. It returns once the broker has confirmed
// every message.
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, 0, topic, msgs, func(parcels []*parcel) {
		for _, p := range parcels {
			p.exchange, p.key = t.layout.topics, topic
		}
		t.sender.send(ctx, parcels)
	})
}

// PublishAfter implements [bus.Publisher]. The messages wait in tiers, and then
// go to Reprise's groups only, not to other queues bound to its exchange.
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, delay, topic, msgs, func(parcels []*parcel) {
		info := bus.Info{Topic: topic, Attempt: 1, Due: time.Now().Add(max(delay, 0))}
		tiers := cascade(delay)
		for _, p := range parcels {
			p.Publishing = seal(p.Publishing, info)
			t.aim(p, tiers, toTopic, topic)
		}
		t.sender.send(ctx, parcels, tiers...)
	})
}

// aim addresses a parcel to leave the cascade by an exit, after its tiers.
func (t *Transport) aim(p *parcel, tiers []tier, exit, key string) {
	p.key = key
	switch {
	case len(tiers) > 0:
		p.exchange = t.layout.entry
		steer(p.Headers, tiers, exit)
	case exit == toTopic:
		p.exchange = t.layout.scheduled
	default:
		p.exchange = t.layout.direct
	}
}

// publish checks and marshals all the messages, has them sent, and gathers their fates.
func (t *Transport) publish(ctx context.Context, delay time.Duration, topic string, msgs []*bus.Message, send func([]*parcel)) error {
	if err := t.enter(ctx); err != nil {
		return err
	}
	defer t.calls.leave()
	if err := bus.CheckPublish(delay, topic, msgs, int(t.maxPayload.Load())); err != nil {
		return err
	}
	parcels := make([]*parcel, len(msgs))
	for i, msg := range msgs {
		publishing, err := t.marshal(t.config.Marshaler, msg)
		if err != nil {
			return fmt.Errorf("publish to %q: message %d of %d: %w", topic, i+1, len(msgs), err)
		}
		parcels[i] = &parcel{Publishing: publishing}
	}

	send(parcels)

	var failed map[int]error
	for i, p := range parcels {
		if p.err != nil {
			if failed == nil {
				failed = map[int]error{}
			}
			failed[i] = p.err
		}
	}
	if failed != nil {
		return &bus.PublishError{Topic: topic, Total: len(msgs), Failed: failed}
	}
	return nil
}
