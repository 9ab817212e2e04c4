package nats_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/router"
)

// roles has one worker, which serves the groups slow and ordered.
var roles = map[string]func(context.Context, bus.Transport) error{
	"work": func(ctx context.Context, transport bus.Transport) error {
		r := router.New(transport)
		r.Handle("slow", "slow", testbus.Work, router.Concurrency(1))
		r.Handle("ordered", "ordered", testbus.Work, router.Ordered())
		return r.Run(ctx)
	},
}

// publishWork gives a worker's group n messages of one key.
func publishWork(t *testing.T, transport bus.Transport, g bus.Group, n int, length time.Duration) []string {
	t.Helper()
	require.NoError(t, transport.Declare(testbus.Patient(t), g))
	msgs, ids := testbus.Numbered(n)
	for _, msg := range msgs {
		msg.Payload = []byte(length.String())
		bus.SetKey(msg, "account")
	}
	require.NoError(t, transport.Publish(testbus.Patient(t), g.Name, msgs...))
	return ids
}
