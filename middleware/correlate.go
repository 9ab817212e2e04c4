package middleware

import (
	"cmp"
	"context"

	"github.com/reprisebus/reprise/bus"
)

// The metadata keys that [Correlate] sets. The first is also Watermill's.
const (
	CorrelationID = "correlation_id" // shared by every message that stems from one original
	CausationID   = "causation_id"   // the ID of the message whose handler published this one
)

// Correlate is publish middleware, for [bus.Intercept]. A message published with
// a handler's context inherits the correlation ID of the message being handled,
// and names it as its cause. Any other starts a chain, under its own ID. Values
// that are already set are kept.
func Correlate(next bus.PublishFunc) bus.PublishFunc {
	return func(ctx context.Context, out bus.Outgoing) error {
		parent := bus.MessageFrom(ctx)
		for _, msg := range out.Messages {
			chain := msg.UUID
			if parent != nil {
				chain = cmp.Or(parent.Metadata[CorrelationID], parent.UUID)
				msg.Metadata[CausationID] = cmp.Or(msg.Metadata[CausationID], parent.UUID)
			}
			msg.Metadata[CorrelationID] = cmp.Or(msg.Metadata[CorrelationID], chain)
		}
		return next(ctx, out)
	}
}
