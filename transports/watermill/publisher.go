package watermill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

const defaultPublishTimeout = 30 * time.Second

// PublisherConfig holds the settings of a [Publisher]. Its zero value is the safe default.
type PublisherConfig struct {
	// Timeout is how long Publish waits through an outage. The default is 30 s.
	// A message whose Publish timed out may still arrive.
	Timeout time.Duration
}

// A Publisher is a Watermill publisher that sends through Reprise.
type Publisher struct {
	to      bus.Publisher
	timeout time.Duration
}

var _ message.Publisher = (*Publisher)(nil)

// NewPublisher returns a Watermill publisher on p, which is usually a transport.
func NewPublisher(p bus.Publisher, cfg PublisherConfig) *Publisher {
	return &Publisher{to: p, timeout: cmp.Or(max(cfg.Timeout, 0), defaultPublishTimeout)}
}

// Publish returns once the messages are stored, and fails as [bus.Publisher]
// does: a topic that no group takes is [bus.ErrUnroutable], unless the transport
// has another policy. A message with no UUID is sent under a fresh one, and one
// with Watermill's delay metadata is scheduled.
//
// The first message's context lends the call its values but not its end, since
// Watermill publishes messages whose context is over, as its PoisonQueue does
// after a Timeout.
func (p *Publisher) Publish(topic string, msgs ...*message.Message) error {
	ctx := context.Background()
	if len(msgs) > 0 && msgs[0] != nil {
		ctx = context.WithoutCancel(msgs[0].Context())
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return publish(ctx, p.to, topic, msgs)
}

// Close does nothing: no message is buffered, and the transport stays the
// caller's to close. Handlers that are still finishing can therefore publish.
func (p *Publisher) Close() error { return nil }

// publish sends Watermill's messages in one call or, if any has a delay, in turn
// until one fails.
func publish(ctx context.Context, p bus.Publisher, topic string, msgs []*message.Message) error {
	if slices.Contains(msgs, nil) {
		return fmt.Errorf("publish to %q: %w message: it is nil", topic, bus.ErrInvalid)
	}
	msgs = withIDs(msgs)
	if !slices.ContainsFunc(msgs, hasDelay) {
		return p.Publish(ctx, topic, msgs...)
	}
	for i, msg := range msgs {
		wait, err := delayOf(msg)
		if err == nil {
			err = bus.Outgoing{Topic: topic, Messages: msgs[i : i+1], Scheduled: wait > 0, Delay: wait}.SendTo(ctx, p)
		}
		if err != nil {
			return fmt.Errorf("stopped at message %d of %d: %w", i+1, len(msgs), err)
		}
	}
	return nil
}

// withIDs replaces each message that has no ID by a copy that has one.
func withIDs(msgs []*message.Message) []*message.Message {
	msgs = slices.Clone(msgs)
	for i, msg := range msgs {
		if msg.UUID == "" {
			msgs[i] = bus.NewMessage(msg.Payload)
			msgs[i].Metadata = msg.Metadata
		}
	}
	return msgs
}

func hasDelay(msg *message.Message) bool { return msg.Metadata[delay.DelayedUntilKey] != "" }

// delayOf returns what is left of a message's delay. Watermill cuts the due time
// to the second, so the wait is to the end of that second, or the whole delay if
// that is shorter. Neither is early.
func delayOf(msg *message.Message) (time.Duration, error) {
	if !hasDelay(msg) {
		return 0, nil
	}
	due, err := time.Parse(time.RFC3339, msg.Metadata[delay.DelayedUntilKey])
	if err != nil {
		return 0, fmt.Errorf("%w metadata %s: %w", bus.ErrInvalid, delay.DelayedUntilKey, err)
	}
	left := time.Until(due.Add(time.Second))
	if whole, err := time.ParseDuration(msg.Metadata[delay.DelayedForKey]); err == nil {
		left = min(left, whole)
	}
	return left, nil
}
