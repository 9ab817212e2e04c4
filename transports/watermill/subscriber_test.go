package watermill_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/watermill"
)

func TestANackedMessageKeepsComingWithPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		messages := s.orders()
		s.send("orders", "book")

		msg, pause := <-messages, 100*time.Millisecond
		for range 2000 {
			nacked := time.Now()
			msg.Nack()
			msg = <-messages
			require.Equal(t, pause, time.Since(nacked))
			pause = min(2*pause, 10*time.Second)
		}
		assert.Equal(t, 2001, bus.InfoFrom(msg.Context()).Attempt)
	})
}

func TestARetryScheduleEndsInADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		messages := s.orders(router.Use(middleware.Retry(middleware.Delays(time.Hour))))
		s.send("orders", "book")
		(<-messages).Nack()
		(<-messages).Nack()
		synctest.Wait()

		letters := s.letters("orders@billing")
		require.Len(t, letters, 1)
		assert.Equal(t, time.Hour, letters[0].DeadAt.Sub(letters[0].FirstFailedAt))
		assert.Equal(t, bus.ErrNacked.Error(), letters[0].Error)
	})
}

func TestOneMessageIsOutAtATimeUnlessTheRouteSaysMore(t *testing.T) {
	for want, route := range map[int][]router.RouteOption{1: nil, 3: {router.Concurrency(3)}} {
		synctest.Test(t, func(t *testing.T) {
			s := newScene(t)
			messages := s.orders(route...)
			for range 5 {
				s.send("orders", "book")
			}
			for range want {
				<-messages
			}
			select {
			case <-messages:
				t.Errorf("more than %d messages are out", want)
			case <-time.After(time.Hour):
			}
		})
	}
}

func TestCloseKeepsAnAckAndGivesBackTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		sub := s.subscriber("billing", router.Concurrency(2))
		messages, err := sub.Subscribe(t.Context(), "orders")
		require.NoError(t, err)
		s.send("orders", "book")
		s.send("orders", "pen")
		acked, held := <-messages, <-messages
		acked.Ack()
		require.NoError(t, sub.Close())
		assert.False(t, held.Ack(), "an Ack after Close")

		again := map[string]int{}
		s.pull("orders@billing", "orders", func(ctx context.Context, msg *bus.Message) error {
			again[msg.UUID] = bus.InfoFrom(ctx).Attempt
			return nil
		})
		assert.Equal(t, map[string]int{held.UUID: 1}, again)

		_, err = sub.Subscribe(t.Context(), "orders")
		assert.ErrorIs(t, err, bus.ErrClosed)
		assert.ErrorIs(t, sub.SubscribeInitialize("orders"), bus.ErrClosed)
	})
}

func TestClosingTheTransportClosesTheChannel(t *testing.T) {
	s := newScene(t)
	messages := s.orders()
	require.NoError(t, s.Close(t.Context()))
	assert.Nil(t, <-messages)

	_, err := s.subscriber("billing").Subscribe(t.Context(), "orders")
	assert.ErrorIs(t, err, bus.ErrClosed)
}

func TestAPatternNeedsAGroupName(t *testing.T) {
	s := newScene(t)
	_, err := s.subscriber("billing").Subscribe(t.Context(), "order.*")
	assert.ErrorContains(t, err, "SubscriberConfig.GroupName")

	sub, err := watermill.NewSubscriber(s, watermill.SubscriberConfig{GroupName: func(string) string { return "audit" }})
	require.NoError(t, err)
	defer sub.Close()
	messages, err := sub.Subscribe(t.Context(), "order.*")
	require.NoError(t, err)
	s.send("order.paid", "book")
	info := bus.InfoFrom((<-messages).Context())
	assert.Equal(t, []string{"audit", "order.paid"}, []string{info.Group, info.Topic})
}

func TestASubscriberNeedsOneClearName(t *testing.T) {
	for name, cfg := range map[string]watermill.SubscriberConfig{
		"none":      {},
		"both":      {ConsumerGroup: "billing", GroupName: func(topic string) string { return topic }},
		"ambiguous": {ConsumerGroup: "billing@eu"},
	} {
		_, err := watermill.NewSubscriber(newScene(t), cfg)
		assert.Error(t, err, name)
	}
}

func TestTwoTopicsCannotShareAGroup(t *testing.T) {
	sub, err := watermill.NewSubscriber(newScene(t), watermill.SubscriberConfig{GroupName: func(string) string { return "billing" }})
	require.NoError(t, err)
	defer sub.Close()
	require.NoError(t, sub.SubscribeInitialize("orders"))
	_, err = sub.Subscribe(t.Context(), "orders")
	require.NoError(t, err)
	_, err = sub.Subscribe(t.Context(), "refunds")
	assert.ErrorIs(t, err, bus.ErrInvalid)
}
