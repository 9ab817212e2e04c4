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
// Wherever it is listed, the router puts it [bus.Innermost], so that Reprise's own
// middleware sees success only once the results are stored.
//
// Messages that it produces without a PublishingHandler having run have no topic.
// The message being handled then becomes a dead letter, with
// [message.ErrOutputInNoPublisherHandler].
func Middleware(middleware ...message.HandlerMiddleware) bus.Middleware {
	adapted := func(next bus.Handler) bus.Handler {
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
			held := &tray{}
			results, err := call(context.WithValue(ctx, trayKey{}, held), chain, msg)
			if err != nil {
				return err
			}
			return emit(ctx, held.destination(), results)
		}
	}
	return func(next bus.Handler) bus.Handler { return bus.Innermost.Wrap(adapted, next) }
}

// asWatermill gives the rest of a route Watermill's signature.
func asWatermill(next bus.Handler) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		defer msg.SetContext(ctx) // A second call must not inherit a context that the first has ended.
		err := next(ctx, msg)
		if held := trayFrom(ctx); held != nil {
			return held.take(), err
		}
		return nil, err
	}
}
