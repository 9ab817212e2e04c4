package formats_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
)

// Where a store keeps the time at which a message falls due, loading moves that time to
// about two seconds ahead. So the messages really wait, whatever the date is.
const (
	ahead     = 2 * time.Second
	leastWait = time.Second
)

// drain reads all that fill stored. Loading began at loaded.
func drain(t *testing.T, transport bus.Transport, loaded time.Time) {
	t.Helper()
	// No group has been declared yet, so it is the sample's routes that take these.
	fresh, third := specimen{"fresh", "order.placed", "order 6", ready.metadata}, payment("third")
	publish(t, transport, fresh, third)

	consumer := testbus.Consume(t, transport, billing)
	defer closeNow(t, consumer)
	arrivals := receive(t, consumer, ready, awkward, fresh, retried)
	requireFirstAttempt(t, arrivals[ready.id], billing)
	requireFirstAttempt(t, arrivals[awkward.id], billing)
	requireRetry(t, arrivals[retried.id], billing, loaded)

	ticks := testbus.Consume(t, transport, clock)
	defer closeNow(t, ticks)
	tick := receive(t, ticks, scheduled)[scheduled.id]
	requireFirstAttempt(t, tick, clock)
	require.NotZero(t, tick.Due)

	drainKey(t, transport, keyed[0], keyed[1], third)
	drainDeadLetter(t, transport, consumer)
	drainParked(t, transport)
	requireNothingComes(t, consumer)
}

func requireFirstAttempt(t *testing.T, got arrival, group bus.Group) {
	t.Helper()
	require.Equal(t, group.Name, got.Group)
	require.Equal(t, 1, got.Attempt)
	require.Empty(t, got.History)
}

func requireRetry(t *testing.T, got arrival, group bus.Group, loaded time.Time) {
	t.Helper()
	require.Equal(t, group.Name, got.Group)
	require.Equal(t, 3, got.Attempt)
	require.Equal(t, history, got.History)
	require.NotZero(t, got.Due)
	require.Greater(t, got.at.Sub(loaded), leastWait, "the retry did not wait")
}

// drainKey checks that old and new messages of one key stand in one line.
func drainKey(t *testing.T, transport bus.Transport, line ...specimen) {
	t.Helper()
	consumer := testbus.Consume(t, transport, ledger)
	defer closeNow(t, consumer)
	head := testbus.Next(t, consumer)
	require.Equal(t, line[0], specimenOf(head.Info().Topic, head.Message()))
	requireNothingComes(t, consumer)
	head.Ack()
	for _, s := range line[1:] {
		receive(t, consumer, s)
	}
}

func drainDeadLetter(t *testing.T, transport bus.Transport, consumer bus.Consumer) {
	t.Helper()
	all := letters(t, transport, billing.Name)
	require.Len(t, all, 1)
	requireLetter(t, dead, all[0])
	replayOne(t, transport, billing.Name)
	requireFirstAttempt(t, receive(t, consumer, dead)[dead.id], billing)
}

func requireLetter(t *testing.T, want specimen, got bus.DeadLetter) {
	t.Helper()
	require.Equal(t, want, specimenOf(got.Topic, got.Message))
	got.Message, got.Native = nil, nil
	require.Equal(t, bus.DeadLetter{
		Topic: want.topic, Group: billing.Name, Attempts: 2, Error: history[1].Error,
		FirstFailedAt: history[0].At, DeadAt: history[1].At, History: history,
	}, got)
}

func drainParked(t *testing.T, transport bus.Transport) {
	t.Helper()
	all := letters(t, transport, bus.Parked)
	require.Len(t, all, 1)
	require.Equal(t, parked, specimenOf(all[0].Topic, all[0].Message))
	require.Empty(t, all[0].Group)

	refunds := bus.Group{Name: "refunds", Patterns: []string{parked.topic}}
	consumer := testbus.Consume(t, transport, refunds)
	defer closeNow(t, consumer)
	replayOne(t, transport, bus.Parked)
	requireFirstAttempt(t, receive(t, consumer, parked)[parked.id], refunds)
}

func replayOne(t *testing.T, transport bus.Transport, group string) {
	t.Helper()
	n, err := transport.Replay(t.Context(), group, bus.All())
	require.NoError(t, err)
	require.Equal(t, 1, n)
}
