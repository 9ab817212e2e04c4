package watermill_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
)

const (
	placed        = "order.placed"
	subscriptions = 4
)

var errDeclined = errors.New("card declined")

func TestOverWatermillAMQP(t *testing.T) {
	node := rig.NewRabbit(t, rig.RabbitConfig{})
	for promise, test := range map[string]func(*service){
		"RetriesAndReplaysSurviveRestartsAndReachTheirGroupAlone": retriesAndReplays,
		"EachSubscriptionHoldsAMessageAndTheUnsettledComeAgain":   heldMessages,
		"AScheduledMessageSurvivesARestartAndReachesEveryGroup":   scheduling,
	} {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			s := &service{T: t, ctx: ctx, open: newSite(t, node, subscriptions)}
			s.start()
			test(s)
		})
	}
}

func retriesAndReplays(s *service) {
	msg := bus.NewMessage([]byte("book"))
	require.NoError(s, s.client.Publish(s.ctx, placed, msg))
	d := s.next(s.join("billing"))
	second := d.Info().WithFailure(errDeclined)
	second.Attempt++
	d.Retry(100*time.Millisecond, second)
	s.restart()

	d = s.next(s.join("billing"))
	assert.Equal(s, second, d.Info())
	d.DeadLetter(d.Info().WithFailure(errDeclined))
	s.restart()

	n, err := s.client.Replay(s.ctx, "billing", bus.ByError("declined"))
	require.NoError(s, err)
	require.Equal(s, 1, n)
	billing, email := s.join("billing"), s.join("email")
	for _, consumer := range []bus.Consumer{billing, email} {
		d = s.next(consumer)
		assert.True(s, msg.Equals(d.Message()))
		assert.Equal(s, 1, d.Info().Attempt)
		s.expectNothingMore(consumer)
	}
}

func heldMessages(s *service) {
	for range subscriptions {
		require.NoError(s, s.client.Publish(s.ctx, placed, bus.NewMessage(nil)))
	}
	consumer := s.join("billing")
	unsettled, acked := s.next(consumer), make([]bus.Delivery, subscriptions-1)
	for i := range acked {
		acked[i] = s.next(consumer)
	}
	for _, d := range acked {
		d.Ack()
	}
	s.restart()

	consumer = s.join("billing")
	assert.Equal(s, unsettled.Message().UUID, s.next(consumer).Message().UUID)
	s.expectNothingMore(consumer)
}

func scheduling(s *service) {
	msg, sent := bus.NewMessage([]byte("reminder")), time.Now()
	require.NoError(s, s.client.PublishAfter(s.ctx, time.Second, placed, msg))
	s.restart()

	assert.True(s, msg.Equals(s.next(s.join("billing")).Message()))
	assert.GreaterOrEqual(s, time.Since(sent), time.Second)
	assert.True(s, msg.Equals(s.next(s.join("email")).Message()))
}

// A service has the groups billing and email, which take one topic.
type service struct {
	*testing.T
	ctx    context.Context
	open   func(context.Context) (bus.Transport, error)
	client bus.Transport
}

func group(name string) bus.Group { return bus.Group{Name: name, Patterns: []string{placed}} }

func (s *service) start() {
	client, err := s.open(s.ctx)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, client.Close(context.Background())) })
	require.NoError(s, errors.Join(client.Declare(s.ctx, group("billing")), client.Declare(s.ctx, group("email"))))
	s.client = client
}

func (s *service) restart() {
	require.NoError(s, s.client.Close(s.ctx))
	s.start()
}

func (s *service) join(name string) bus.Consumer {
	consumer, err := s.client.Consume(s.ctx, group(name), bus.ConsumeOptions{Concurrency: subscriptions})
	require.NoError(s, err)
	return consumer
}

func (s *service) next(consumer bus.Consumer) bus.Delivery {
	s.Helper()
	d, err := consumer.Next(s.ctx)
	require.NoError(s, err)
	return d
}

func (s *service) expectNothingMore(consumer bus.Consumer) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := consumer.Next(ctx)
	assert.ErrorIs(s, err, context.DeadlineExceeded)
}
