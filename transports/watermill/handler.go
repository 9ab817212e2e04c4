package watermill

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

// Handler adapts a Watermill handler that has no results. Its error settles the
// message as any handler's does, and may carry a verdict such as [bus.Permanent].
func Handler(h message.NoPublishHandlerFunc) bus.Handler {
	if h == nil {
		return nil // The router reports it as a wiring mistake.
	}
	return bus.Handler(func(_ context.Context, msg *bus.Message) error { return h(msg) }).Call
}

// PublishingHandler adapts a Watermill handler whose results are published to
// topic. The message is acknowledged only once they are stored, and fails if they
// cannot be. A call that fails publishes nothing.
//
// Inside [Middleware], the results pass through it first.
func PublishingHandler(p bus.Publisher, topic string, h message.HandlerFunc) bus.Handler {
	if p == nil || h == nil {
		return nil // The router reports it as a wiring mistake.
	}
	to := &destination{p, topic}
	return func(ctx context.Context, msg *bus.Message) error {
		results, err := call(ctx, h, msg)
		if err != nil {
			return err
		}
		return emit(ctx, to, results)
	}
}

// call runs Watermill's code, which finds its context on the message and may
// fail by calling Nack.
func call(ctx context.Context, h message.HandlerFunc, msg *message.Message) (results []*message.Message, err error) {
	err = bus.Handler(func(_ context.Context, msg *bus.Message) (err error) {
		results, err = h(msg)
		return err
	}).Call(ctx, msg)
	return results, err
}
