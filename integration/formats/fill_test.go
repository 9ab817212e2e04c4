package formats_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
)

// fill stores what every transport's sample holds. The sample must be taken within delay.
func fill(t *testing.T, transport bus.Transport) {
	t.Helper()
	for _, group := range []bus.Group{billing, ledger, clock} {
		require.NoError(t, transport.Declare(t.Context(), group))
	}
	require.NoError(t, transport.PublishAfter(t.Context(), 0, parked.topic, parked.message()))
	require.Eventually(t, func() bool { return len(letters(t, transport, bus.Parked)) == 1 }, testbus.Patience, 20*time.Millisecond)

	consumer := testbus.Consume(t, transport, billing)
	publish(t, transport, dead)
	giveUp(testbus.Next(t, consumer))
	publish(t, transport, retried)
	retry(testbus.Next(t, consumer))
	closeNow(t, consumer)

	publish(t, transport, ready, awkward)
	publish(t, transport, keyed...)
	require.NoError(t, transport.PublishAfter(t.Context(), delay, scheduled.topic, scheduled.message()))
}

// giveUp and retry settle a delivery as the router does after a second failure.
func giveUp(d bus.Delivery) {
	info := d.Info()
	info.Attempt, info.History = 2, history
	d.DeadLetter(info)
}

func retry(d bus.Delivery) {
	info := d.Info()
	info.Attempt, info.History, info.Due = 3, history, time.Now().Add(delay)
	d.Retry(delay, info)
}
