package nats_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestOnAClusterEveryStreamAndConsumerHasThreeCopiesOnFile(t *testing.T) {
	t.Parallel()
	ctx, s := testbus.Patient(t), clusterSite(t, rig.NewNATSCluster(t, rig.NATSConfig{}, 3))
	testbus.AssertDelivers(t, testbus.Open(t, s.url))
	js, consumers := s.jetStream(), 0
	for _, name := range []string{s.mainStream(), s.delayStream(), s.deadStream()} {
		stream, err := js.Stream(ctx, name)
		require.NoError(t, err)
		assert.Equal(t, jetstream.FileStorage, stream.CachedInfo().Config.Storage, name)
		assert.Len(t, stream.CachedInfo().Cluster.Replicas, 2, "the followers of %s", name)
		for consumer := range stream.ListConsumers(ctx).Info() {
			consumers++
			assert.Len(t, consumer.Cluster.Replicas, 2, "the followers of %s", consumer.Name)
		}
	}
	assert.Equal(t, 2, consumers, "the group and the mover")
}

func TestAForeignMessageWithNoHeadersGetsAnIDThatLasts(t *testing.T) {
	t.Parallel()
	ctx, s := testbus.Patient(t), sharedSite(t)
	consumer, js := testbus.Consume(t, testbus.Open(t, s.url), testbus.Group("work")), s.jetStream()
	_, err := js.Publish(ctx, s.namespace+".topic.work", []byte("plain"))
	require.NoError(t, err)

	d := testbus.Next(t, consumer)
	id := d.Message().UUID
	assert.NotEmpty(t, id)
	assert.Equal(t, bus.Info{Topic: "work", Group: "work", Attempt: 1}, d.Info())
	d.Release()
	d = testbus.Next(t, consumer)
	assert.Equal(t, id, d.Message().UUID)
	d.Retry(time.Millisecond, d.Info())
	d = testbus.Next(t, consumer)
	assert.Equal(t, id, d.Message().UUID)
	assert.Equal(t, "plain", string(d.Message().Payload))
	assert.Empty(t, d.Message().Metadata)
	d.Ack()

	_, err = js.Publish(ctx, s.namespace+".topic.work", []byte("plain"))
	require.NoError(t, err)
	assert.NotEqual(t, id, testbus.Next(t, consumer).Message().UUID)
}

func TestAConsumerDeletedAtRunTimeIsDeclaredAgain(t *testing.T) {
	t.Parallel()
	// The only worker is busy when the consumer goes, so an unordered group has no pull open.
	recovers := func(g bus.Group, wholeStream bool) func(*testing.T) {
		return func(t *testing.T) {
			ctx, s := testbus.Patient(t), sharedSite(t)
			transport, js := testbus.Open(t, s.url+"&lease=2s"), s.jetStream()
			consumer := testbus.Consume(t, transport, g)
			require.NoError(t, transport.Publish(ctx, "work", testbus.Message("before")))
			held := testbus.Next(t, consumer)
			if wholeStream {
				require.NoError(t, js.DeleteStream(ctx, s.mainStream()))
			} else {
				require.NoError(t, js.DeleteConsumer(ctx, s.mainStream(), "work"))
			}
			require.Eventually(t, func() bool {
				_, err := js.Consumer(ctx, s.mainStream(), "work")
				return err == nil
			}, testbus.Patience, testbus.Tick)

			require.NoError(t, transport.Publish(ctx, "work", testbus.Message("after")))
			d := testbus.Next(t, consumer)
			assert.Equal(t, "after", d.Message().UUID)
			held.Ack()
			d.Release() // The late ack must not have removed it.
			assert.Equal(t, []string{"after"}, testbus.Receive(t, consumer, 1))
			s.awaitStored(s.mainStream(), 0)
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"plain":           recovers(testbus.Group("work"), false),
		"ordered":         recovers(bus.Group{Name: "work", Patterns: []string{"work"}, Ordered: true}, false),
		"with its stream": recovers(testbus.Group("work"), true),
		"the mover": func(t *testing.T) {
			ctx, s := testbus.Patient(t), sharedSite(t)
			transport := testbus.Open(t, s.url+"&lease=2s")
			consumer := testbus.Consume(t, transport, testbus.Group("work"))
			require.NoError(t, s.jetStream().DeleteConsumer(ctx, s.delayStream(), "mover"))
			require.NoError(t, transport.PublishAfter(ctx, time.Millisecond, "work", testbus.Message("later")))
			assert.Equal(t, []string{"later"}, testbus.Receive(t, consumer, 1))
		},
	})
}

func TestARetryWhoseGroupWasDeletedIsParked(t *testing.T) {
	t.Parallel()
	ctx, s := testbus.Patient(t), sharedSite(t)
	transport := testbus.Open(t, s.url)
	consumer := testbus.Consume(t, transport, testbus.Group("work"))
	require.NoError(t, transport.Publish(ctx, "work", testbus.Message("orphan")))
	d := testbus.Next(t, consumer)
	d.Retry(time.Second, d.Info())
	require.NoError(t, transport.Close(ctx)) // With no transport open, nothing moves the retry.
	s.awaitStored(s.mainStream(), 0)
	require.NoError(t, s.jetStream().DeleteConsumer(ctx, s.mainStream(), "work"))

	transport = testbus.Open(t, s.url)
	s.awaitStored(s.deadStream(), 1)
	parked, err := transport.DeleteDeadLetters(ctx, bus.Parked, bus.ByID("orphan"))
	require.NoError(t, err)
	assert.Equal(t, 1, parked)
}

// It takes a node that is a moment behind the others, so a fault here shows only in some runs.
func TestOnAClusterANewGroupIsRoutableAndCanBePulledFromAtOnce(t *testing.T) {
	t.Parallel()
	ctx := testbus.Patient(t)
	transport := testbus.Open(t, clusterSite(t, rig.NewNATSCluster(t, rig.NATSConfig{}, 3)).url)
	_, names := testbus.Numbered(20)
	for _, name := range names {
		consumer, err := transport.Consume(ctx, testbus.Group(name), bus.ConsumeOptions{Concurrency: 1, Pull: true})
		require.NoError(t, err)
		require.NoError(t, transport.Publish(ctx, name, testbus.Message(name)))
		assert.Equal(t, []string{name}, testbus.Receive(t, consumer, 1))
		_, err = consumer.Next(ctx)
		require.ErrorIs(t, err, bus.ErrEmpty)
	}
}
