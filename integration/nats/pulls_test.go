package nats_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestMessagesThatFillAPullToTheByteDoNotStallTheNext(t *testing.T) {
	t.Parallel()
	const pullBytes, fitting, heartbeats = 4 << 20, 8, 9 * time.Second
	s, ctx := sharedSite(t), testbus.Patient(t)
	transport, js, subject := testbus.Open(t, s.url), s.jetStream(), s.namespace+".topic.work"
	require.NoError(t, transport.Declare(ctx, testbus.Group("work")))
	publish := func(size int) {
		_, err := js.Publish(ctx, subject, make([]byte, size))
		require.NoError(t, err)
	}

	// The server counts the subject for the ack too, which a consumer with a like name shows.
	publish(0)
	twin, err := js.CreateConsumer(ctx, s.mainStream(), jetstream.ConsumerConfig{Durable: "twin"})
	require.NoError(t, err)
	first, err := twin.Next()
	require.NoError(t, err)
	left := pullBytes - fitting*(len(subject)+len(first.Reply()))
	for others := fitting - 1; others > 0; others-- {
		publish(left / others)
		left -= left / others
	}
	publish(1)

	consumer, err := transport.Consume(ctx, testbus.Group("work"), bus.ConsumeOptions{Concurrency: 2 * fitting})
	require.NoError(t, err)
	soon, cancel := context.WithTimeout(ctx, heartbeats)
	defer cancel()
	for range fitting + 1 {
		_, err := consumer.Next(soon)
		require.NoError(t, err)
	}
}
