package formats_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/outbox"
)

// inboxAdmits reports whether billing's inbox runs its handler for a message.
func inboxAdmits(t *testing.T, store bus.Transport, s specimen) (ran bool) {
	t.Helper()
	handler := store.(interface {
		Inbox(func(context.Context, *sql.Tx, *bus.Message) error) bus.Handler
	}).Inbox(func(context.Context, *sql.Tx, *bus.Message) error {
		ran = true
		return nil
	})
	msg, info := s.message(), bus.Info{Topic: s.topic, Group: billing.Name, Attempt: 1}
	require.NoError(t, handler(bus.NewContext(t.Context(), info, msg), msg))
	return ran
}

// newOutbox returns an outbox, and what it forwards.
func newOutbox(t *testing.T, store bus.Transport) (*outbox.Outbox, <-chan bus.Outgoing) {
	t.Helper()
	forwarded := make(chan bus.Outgoing, 16)
	box, err := outbox.New(t.Context(), store, outbox.Config{
		Destination: bus.Intercept(testbus.Open(t, "memory://"), func(bus.PublishFunc) bus.PublishFunc {
			return func(_ context.Context, out bus.Outgoing) error {
				forwarded <- out
				return nil
			}
		}),
	})
	require.NoError(t, err)
	return box, forwarded
}

func fillOutbox(t *testing.T, store bus.Transport) {
	t.Helper()
	box, _ := newOutbox(t, store)
	publish(t, box, outgoing)
	require.NoError(t, box.PublishAfter(t.Context(), delay, outgoingLater.topic, outgoingLater.message()))
}

func drainOutbox(t *testing.T, store bus.Transport) {
	t.Helper()
	box, forwarded := newOutbox(t, store)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- box.Run(ctx) }()
	defer func() {
		stop()
		require.NoError(t, <-stopped)
	}()
	for _, want := range []specimen{outgoing, outgoingLater} {
		select {
		case out := <-forwarded:
			require.Equal(t, want, specimenOf(out.Topic, out.Messages[0]))
			require.Equal(t, want.id == outgoingLater.id, out.Scheduled)
		case <-time.After(testbus.Patience):
			t.Fatalf("the outbox did not forward %s", want.id)
		}
	}
}
