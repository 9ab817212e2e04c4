package bus

import (
	"context"
	"maps"
	"slices"
	"time"
)

// An Outgoing is one call of Publish or PublishAfter.
type Outgoing struct {
	Topic     string
	Messages  []*Message
	Scheduled bool // the call was PublishAfter
	Delay     time.Duration
}

// SendTo makes the call on p.
func (o Outgoing) SendTo(ctx context.Context, p Publisher) error {
	if o.Scheduled {
		return p.PublishAfter(ctx, o.Delay, o.Topic, o.Messages...)
	}
	return p.Publish(ctx, o.Topic, o.Messages...)
}

// A PublishFunc sends messages. It is also a [Publisher].
type PublishFunc func(ctx context.Context, out Outgoing) error

// Publish implements [Publisher].
func (f PublishFunc) Publish(ctx context.Context, topic string, msgs ...*Message) error {
	return f(ctx, Outgoing{Topic: topic, Messages: msgs})
}

// PublishAfter implements [Publisher].
func (f PublishFunc) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*Message) error {
	return f(ctx, Outgoing{Topic: topic, Messages: msgs, Scheduled: true, Delay: delay})
}

// PublishMiddleware wraps publishing in behaviour of its own. It is given copies
// of the caller's messages, and may change their IDs and metadata or replace
// their payloads.
type PublishMiddleware func(next PublishFunc) PublishFunc

// Intercept returns a publisher that runs middleware before p. The first is outermost.
func Intercept(p Publisher, middleware ...PublishMiddleware) Publisher {
	chain := PublishFunc(func(ctx context.Context, out Outgoing) error { return out.SendTo(ctx, p) })
	for _, wrap := range slices.Backward(middleware) {
		chain = wrap(chain)
	}
	return PublishFunc(func(ctx context.Context, out Outgoing) error {
		copies := make([]*Message, len(out.Messages))
		for i, msg := range out.Messages {
			if msg == nil {
				return out.SendTo(ctx, p) // which says what is wrong
			}
			copies[i] = &Message{UUID: msg.UUID, Payload: msg.Payload, Metadata: make(map[string]string, len(msg.Metadata))}
			maps.Copy(copies[i].Metadata, msg.Metadata)
		}
		out.Messages = copies
		return chain(ctx, out)
	})
}
