package watermill

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

// An outlet is the handler of a subscription. It puts each message on a channel,
// and returns what the reader makes of it.
type outlet struct {
	messages chan *message.Message
	sending  sync.RWMutex // keeps close apart from a worker that outlasts its router
}

func newOutlet() *outlet { return &outlet{messages: make(chan *message.Message)} }

func (o *outlet) handle(ctx context.Context, msg *bus.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The reader may keep its message past our return, so it gets a copy.
	lent := msg.Copy()
	lent.SetContext(ctx)
	o.send(ctx, lent)

	select {
	case <-lent.Acked():
	case <-lent.Nacked():
	case <-ctx.Done():
	}
	// Nack fails only after an Ack. So an Ack counts even if ctx has ended too, and
	// one that comes later returns false.
	if !lent.Nack() {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return bus.ErrNacked
}

// send returns once msg is taken or ctx has ended.
func (o *outlet) send(ctx context.Context, msg *message.Message) {
	o.sending.RLock()
	defer o.sending.RUnlock()
	if ctx.Err() != nil {
		return
	}
	select {
	case o.messages <- msg:
	case <-ctx.Done():
	}
}

// close is called once the router has ended its handlers' contexts.
func (o *outlet) close() {
	o.sending.Lock()
	defer o.sending.Unlock()
	close(o.messages)
}
