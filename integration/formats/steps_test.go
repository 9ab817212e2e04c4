package formats_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/all"
)

// patience bounds a wait for something that is sure to happen.
const patience = time.Minute

func open(t *testing.T, url string) bus.Transport {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	transport, err := bus.Open(ctx, url)
	require.NoError(t, err)
	t.Cleanup(func() { closeNow(t, transport) })
	return transport
}

func closeNow(t *testing.T, c interface{ Close(context.Context) error }) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	defer cancel()
	require.NoError(t, c.Close(ctx))
}

func publish(t *testing.T, to bus.Publisher, specimens ...specimen) {
	t.Helper()
	for _, s := range specimens {
		require.NoError(t, to.Publish(t.Context(), s.topic, s.message()))
	}
}

func consume(t *testing.T, from bus.Transport, group bus.Group) bus.Consumer {
	t.Helper()
	consumer, err := from.Consume(t.Context(), group, bus.ConsumeOptions{Concurrency: 8})
	require.NoError(t, err)
	return consumer
}

func next(t *testing.T, from bus.Consumer) bus.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	delivery, err := from.Next(ctx)
	require.NoError(t, err)
	return delivery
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
		d := next(t, from)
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
