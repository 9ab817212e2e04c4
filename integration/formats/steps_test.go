package formats_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
	_ "github.com/reprisebus/reprise/transports/all"
)

func closeNow(t *testing.T, c interface{ Close(context.Context) error }) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), testbus.Patience)
	defer cancel()
	require.NoError(t, c.Close(ctx))
}

func publish(t *testing.T, to bus.Publisher, specimens ...specimen) {
	t.Helper()
	for _, s := range specimens {
		require.NoError(t, to.Publish(t.Context(), s.topic, s.message()))
	}
}

// An arrival is a delivery that was acknowledged.
type arrival struct {
	bus.Info
	at time.Time
}

// receive takes exactly these messages, in any order, and returns their arrivals by ID.
func receive(t *testing.T, from bus.Consumer, want ...specimen) map[string]arrival {
	t.Helper()
	var got []specimen
	arrivals := map[string]arrival{}
	for range want {
		d := testbus.Next(t, from)
		got = append(got, specimenOf(d.Info().Topic, d.Message()))
		arrivals[d.Message().UUID] = arrival{d.Info(), time.Now()}
		d.Ack()
	}
	require.ElementsMatch(t, want, got)
	return arrivals
}

func requireNothingComes(t *testing.T, from bus.Consumer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := from.Next(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func letters(t *testing.T, from bus.Transport, group string) (all []bus.DeadLetter) {
	t.Helper()
	for letter, err := range from.DeadLetters(t.Context(), group) {
		require.NoError(t, err)
		all = append(all, letter)
	}
	return all
}
