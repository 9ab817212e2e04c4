package nats_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

// It runs alone, since it would starve the tests that have short leases.
func TestAHundredThousandWaitingRetriesDoNotStallHealthyMessages(t *testing.T) {
	const waiting = 100_000
	s := newSite(t, rig.NewNATS(t, rig.NATSConfig{}))
	transport := testbus.Open(t, s.url+"&lease=10m")
	consumer, err := transport.Consume(testbus.Patient(t), testbus.Group("work"), bus.ConsumeOptions{Concurrency: 256})
	require.NoError(t, err)
	for range 10 {
		ctx := testbus.Patient(t)
		failing, _ := testbus.Numbered(waiting / 10)
		require.NoError(t, transport.Publish(ctx, "work", failing...))
		for range failing {
			d, err := consumer.Next(ctx)
			require.NoError(t, err)
			d.Retry(time.Hour, d.Info())
		}
	}
	s.awaitStored(s.mainStream(), 0)
	s.awaitStored(s.delayStream(), waiting)

	began := time.Now()
	healthy, ids := testbus.Numbered(1000)
	require.NoError(t, transport.Publish(testbus.Patient(t), "work", healthy...))
	assert.ElementsMatch(t, ids, testbus.Receive(t, consumer, len(ids)))
	t.Logf("%d healthy messages took %v", len(ids), time.Since(began))

	require.NoError(t, transport.PublishAfter(testbus.Patient(t), time.Millisecond, "work", testbus.Message("soon")))
	assert.Equal(t, []string{"soon"}, testbus.Receive(t, consumer, 1))
}

func TestDeduplicationSwallowsNoRetryAndNoReplay(t *testing.T) {
	t.Parallel()
	ctx, s := testbus.Patient(t), sharedSite(t)
	transport := testbus.Open(t, s.url)
	consumer := testbus.Consume(t, transport, testbus.Group("work"))
	js := s.jetStream()
	for _, duplicate := range []bool{false, true} {
		ack, err := js.PublishMsg(ctx, &nats.Msg{Subject: s.namespace + ".topic.work"}, jetstream.WithMsgID("same"))
		require.NoError(t, err)
		require.Equal(t, duplicate, ack.Duplicate, "the server should be de-duplicating")
	}

	for range 2 {
		for _, delay := range []time.Duration{0, 0, time.Millisecond, time.Millisecond} {
			d := testbus.Next(t, consumer)
			assert.Equal(t, "same", d.Message().UUID)
			d.Retry(delay, d.Info())
		}
		d := testbus.Next(t, consumer)
		d.DeadLetter(d.Info().WithFailure(errors.New("gave up")))
		s.awaitStored(s.deadStream(), 1)
		replayed, err := transport.Replay(ctx, "work", bus.ByID("same"))
		require.NoError(t, err)
		require.Equal(t, 1, replayed)
	}
	require.NoError(t, transport.Publish(ctx, "work", testbus.Message("same"), testbus.Message("same")))
	assert.Equal(t, []string{"same", "same", "same"}, testbus.Receive(t, consumer, 3))
}

func TestSchedulesThatFallDueWhileTheServerIsDownFireWhenItReturns(t *testing.T) {
	t.Parallel()
	across := func(end func(*rig.NATS, context.Context) error) func(*testing.T) {
		return func(t *testing.T) {
			ctx, s := testbus.Patient(t), newSite(t, rig.NewNATS(t, rig.NATSConfig{}))
			transport := testbus.Open(t, s.url+"&lease=2s")
			consumer := testbus.Consume(t, transport, testbus.Group("work"))
			msgs, ids := testbus.Numbered(200)
			require.NoError(t, transport.PublishAfter(ctx, time.Second, "work", msgs...))
			require.NoError(t, end(s.server, ctx))
			time.Sleep(time.Second)
			require.NoError(t, s.server.Start(ctx))

			missing := map[string]bool{}
			for _, id := range ids {
				missing[id] = true
			}
			for len(missing) > 0 {
				delete(missing, testbus.Receive(t, consumer, 1)[0])
			}
			s.awaitStored(s.delayStream(), 0)
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"stopped": across((*rig.NATS).Stop),
		"killed":  across(func(server *rig.NATS, _ context.Context) error { server.Kill(); return nil }),
	})
}
