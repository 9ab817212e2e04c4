package formats_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/watermill"
)

// wrap returns a Watermill Pub/Sub that keeps its retries and scheduled messages in store.
func wrap(t *testing.T, store bus.Transport) bus.Transport {
	t.Helper()
	// It is persistent because a scheduled message may fall due before the group subscribes.
	source := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	wrapped, err := watermill.New(t.Context(), watermill.Config{
		Publisher: source, Store: store, Unroutable: bus.DropUnroutable,
		Subscriber: func(string) (message.Subscriber, error) { return source, nil },
	})
	require.NoError(t, err)
	return wrapped
}

func fillWrapped(t *testing.T, store bus.Transport) {
	t.Helper()
	wrapped := wrap(t, store)
	defer closeNow(t, wrapped)
	consumer := testbus.Consume(t, wrapped, mail)
	defer closeNow(t, consumer)
	publish(t, wrapped, wrappedRetry)
	retry(testbus.Next(t, consumer))
	require.NoError(t, wrapped.PublishAfter(t.Context(), delay, wrappedScheduled.topic, wrappedScheduled.message()))
}

func drainWrapped(t *testing.T, store bus.Transport, loaded time.Time) {
	t.Helper()
	wrapped := wrap(t, store)
	defer closeNow(t, wrapped)
	consumer := testbus.Consume(t, wrapped, mail)
	defer closeNow(t, consumer)
	arrivals := receive(t, consumer, wrappedRetry, wrappedScheduled)
	requireRetry(t, arrivals[wrappedRetry.id], mail, loaded)
	requireFirstAttempt(t, arrivals[wrappedScheduled.id], mail)
}
