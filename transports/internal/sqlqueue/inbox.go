package sqlqueue

import (
	"context"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// A Transact runs work in a transaction of type Tx, and commits it if that returns nil.
type Transact[Tx any] func(ctx context.Context, work func(Tx, Conn) error) error

// Inbox returns a handler that records the message's ID in the transaction in
// which handle runs, and does nothing for an ID that the group has recorded.
func Inbox[Tx any](t *Transport, transact Transact[Tx], handle func(context.Context, Tx, *bus.Message) error) bus.Handler {
	if handle == nil {
		return nil // The router reports it as a wiring mistake.
	}
	return func(ctx context.Context, msg *bus.Message) error {
		err := transact(ctx, func(tx Tx, conn Conn) error {
			// A duplicate that is running elsewhere holds this row, so we wait for its outcome here.
			added, err := column[int64](ctx, conn, t.sql.admit, bus.InfoFrom(ctx).Group, []byte(msg.UUID), t.config.InboxRetention.Microseconds())
			if err != nil || len(added) == 0 {
				return err
			}
			joined := &inboxTx{publisher: PublisherOn(t, conn)}
			defer joined.end()
			ctx := context.WithValue(ctx, inboxKey{t}, joined)
			msg.SetContext(ctx)
			return handle(ctx, tx, msg)
		})
		if err != nil && ctx.Err() == nil && t.db.Transient(err) && t.Ping(ctx) != nil {
			return bus.Pause(err, time.Second) // An outage is not the message's fault.
		}
		return err
	}
}

// An inboxTx takes what a handler publishes on the transport with its context.
// Outside the transaction that would take effect twice, or wait for it for ever.
type inboxTx struct {
	mu        sync.Mutex
	publisher bus.Publisher // nil once the handler has returned
}

type inboxKey struct{ transport *Transport }

func (i *inboxTx) end() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.publisher = nil
}

// publishInInbox reports false if ctx is not that of a running inbox handler.
func (t *Transport) publishInInbox(ctx context.Context, out bus.Outgoing) (bool, error) {
	i, ok := ctx.Value(inboxKey{t}).(*inboxTx)
	if !ok {
		return false, nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.publisher == nil {
		return false, nil
	}
	return true, out.SendTo(ctx, i.publisher)
}
