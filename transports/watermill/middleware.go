package watermill

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

// Middleware adapts Watermill middleware, for any kind of handler. The first is
// outermost.
//
// As in Watermill, it sees the results of a [PublishingHandler] and may change,
// drop or add to them, and they are published after the outermost has returned.
// So put it inside Reprise's own middleware, which then sees a failure to publish.
//
// Messages that it produces without a PublishingHandler having run have no topic.
// The message being handled then becomes a dead letter, with
// [message.ErrOutputInNoPublisherHandler].
func Middleware(middleware ...message.HandlerMiddleware) bus.Middleware {
	return func(next bus.Handler) bus.Handler {
		chain := asWatermill(next)
		for _, wrap := range slices.Backward(middleware) {
			if wrap == nil {
				return nil // The router reports it as a wiring mistake.
			}
			if chain = wrap(chain); chain == nil {
				return nil
			}
		}
		return func(ctx context.Context, msg *bus.Message) error {
			box := &outbox{}
			results, err := call(context.WithValue(ctx, outboxKey{}, box), chain, msg)
			if err != nil {
				return err
			}
			return emit(ctx, box.destination(), results)
		}
	}
}

// asWatermill gives the rest of a route Watermill's signature.
func asWatermill(next bus.Handler) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		defer msg.SetContext(ctx) // A second call must not inherit a context that the first has ended.
		err := next(ctx, msg)
		if box := outboxFrom(ctx); box != nil {
			return box.take(), err
		}
		return nil, err
	}
}
