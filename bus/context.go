package bus

import (
	"context"
)

// NewContext returns the context of a handler that is called for msg.
func NewContext(ctx context.Context, info Info, msg *Message) context.Context {
	return &handlerContext{ctx, info, msg}
}

// InfoFrom returns the Info of the delivery that a handler was called for. It
// is zero outside a handler.
func InfoFrom(ctx context.Context) Info {
	if c, ok := ctx.Value(handlerKey{}).(*handlerContext); ok {
		return c.info
	}
	return Info{}
}

// MessageFrom returns the message that a handler was called for, or nil outside a handler.
func MessageFrom(ctx context.Context) *Message {
	if c, ok := ctx.Value(handlerKey{}).(*handlerContext); ok {
		return c.msg
	}
	return nil
}

// handlerContext holds its values in place, which saves allocations for each delivery.
type handlerContext struct {
	context.Context
	info Info
	msg  *Message
}

type handlerKey struct{}

func (c *handlerContext) Value(key any) any { //nolint:forbidigo // The signature is context.Context's.
	if key == (handlerKey{}) {
		return c
	}
	return c.Context.Value(key)
}
