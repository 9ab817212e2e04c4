package memory

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

var billing = bus.Group{Name: "billing", Patterns: []string{"order.*"}}

func messages(ids ...string) (msgs []*bus.Message) {
	for _, id := range ids {
		msgs = append(msgs, &bus.Message{UUID: id})
	}
	return msgs
}

func consume(t *testing.T, transport *Transport) bus.Consumer {
	consumer, err := transport.Consume(t.Context(), billing, bus.ConsumeOptions{})
	require.NoError(t, err)
	return consumer
}

// take returns the IDs of the next n deliveries, which it leaves unsettled.
func take(t *testing.T, consumer bus.Consumer, n int) (ids []string) {
	for range n {
		delivery, err := consumer.Next(t.Context())
		require.NoError(t, err)
		ids = append(ids, delivery.Message().UUID)
	}
	return ids
}

func TestEachOpenGivesASeparateTransport(t *testing.T) {
	one, err := bus.Open(t.Context(), "memory://")
	require.NoError(t, err)
	other, err := bus.Open(t.Context(), "memory://")
	require.NoError(t, err)

	require.NoError(t, one.Declare(t.Context(), billing))
	assert.ErrorIs(t, other.Publish(t.Context(), "order.placed", messages("a")...), bus.ErrUnroutable)
}

func TestMessagesKeepTheirOrderWhenAConsumerGivesThemBack(t *testing.T) {
	transport := New()
	first := consume(t, transport)
	require.NoError(t, transport.Publish(t.Context(), "order.placed", messages("a", "b", "c", "d")...))
	assert.Equal(t, []string{"a", "b", "c"}, take(t, first, 3))
	require.NoError(t, first.Close(t.Context()))

	_, err := first.Next(t.Context())
	assert.ErrorIs(t, err, bus.ErrClosed)
	assert.Equal(t, []string{"a", "b", "c", "d"}, take(t, consume(t, transport), 4))
}

func TestOnlyTheFirstVerbCounts(t *testing.T) {
	transport := New()
	consumer := consume(t, transport)
	require.NoError(t, transport.Publish(t.Context(), "order.placed", messages("a", "b")...))
	delivery, err := consumer.Next(t.Context())
	require.NoError(t, err)

	delivery.Ack()
	delivery.Release()
	assert.Equal(t, []string{"b"}, take(t, consumer, 1))
}

func TestTheLongestDelayIsKeptToTheNanosecondAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, start := New(), time.Now()
		consumer := consume(t, transport)
		require.NoError(t, transport.PublishAfter(t.Context(), bus.MaxDelay, "order.placed", messages("a", "b", "c")...))

		assert.Equal(t, []string{"a", "b", "c"}, take(t, consumer, 3))
		assert.Equal(t, bus.MaxDelay, time.Since(start))
	})
}
