package rabbitmq

import (
	"context"
	"fmt"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/fates"
)

// Publish implements [bus.Publisher]. It returns once the broker has confirmed
// every message.
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, t.config.Marshaler, 0, topic, msgs, func(parcels []*parcel) {
		t.sendNow(ctx, address{exchange: t.layout.topics, key: topic}, topic, parcels)
	})
}

// sendNow sends parcels to one address, and deals with those that no queue takes.
func (t *Transport) sendNow(ctx context.Context, to address, topic string, parcels []*parcel) {
	for _, p := range parcels {
		p.address = to
	}
	t.sender.send(ctx, parcels)

	returned := failedWith(parcels, bus.ErrUnroutable)
	switch t.config.Unroutable {
	case bus.DropUnroutable:
		failAll(returned, nil)
	case bus.ParkUnroutable:
		for _, p := range returned {
			p.Publishing = seal(p.Publishing, envelope.Encode(bus.Info{Topic: topic, Attempt: 1, Due: time.Now()}))
			p.Headers[headerExchange], p.Headers[headerRoutingKey] = to.exchange, to.key
			p.address = address{exchange: t.layout.direct, key: t.layout.parked}
		}
		t.sender.send(ctx, returned)
	}
}

// PublishAfter implements [bus.Publisher]. The messages wait in tiers, and then
// go to Reprise's groups only, not to other queues bound to its exchange.
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, t.config.Marshaler, delay, topic, msgs, func(parcels []*parcel) {
		sealed := envelope.Encode(bus.Info{Topic: topic, Attempt: 1, Due: time.Now().Add(max(delay, 0))})
		tiers := cascade(delay)
		for _, p := range parcels {
			p.Publishing = seal(p.Publishing, sealed)
			t.layout.aim(p, tiers, toTopic, topic)
		}
		t.sender.send(ctx, parcels, tiers...)
		if returned := failedWith(parcels, bus.ErrUnroutable); len(returned) > 0 {
			failAll(returned, errNoTier(delay))
		}
	})
}

// publish checks and marshals all the messages, has them sent, and gathers their fates.
func (t *Transport) publish(ctx context.Context, marshaler wamqp.Marshaler, delay time.Duration, topic string, msgs []*bus.Message, send func([]*parcel)) error {
	if err := t.calls.Admit(ctx); err != nil {
		return err
	}
	defer t.calls.Leave()
	if err := bus.CheckPublish(delay, topic, msgs, t.MaxPayload()); err != nil {
		return err
	}
	parcels, together := make([]*parcel, len(msgs)), make([]parcel, len(msgs))
	for i, msg := range msgs {
		publishing, err := t.marshal(marshaler, msg)
		if err != nil {
			return fmt.Errorf("publish to %q: message %d of %d: %w", topic, i+1, len(msgs), err)
		}
		parcels[i], together[i].Publishing = &together[i], publishing
	}

	send(parcels)
	return fates.Gather(topic, parcels, func(p *parcel) error { return p.err })
}

// MaxPayload implements [bus.Admin].
func (t *Transport) MaxPayload() int { return int(t.maxPayload.Load()) }

// errNoTier explains a first hop that was returned. Only with NoDeclare does that last.
func errNoTier(delay time.Duration) error {
	return fmt.Errorf("the broker has no tier for a delay of %v; prepare the tiers up to that delay", delay)
}
