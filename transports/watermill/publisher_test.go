package watermill_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/watermill"
)

func TestAnUnroutablePublishFollowsTheTransportsPolicy(t *testing.T) {
	assert.ErrorIs(t, newScene(t).publisher.Publish("orders", bus.NewMessage(nil)), bus.ErrUnroutable)

	parking := newScene(t, memory.Unroutable(bus.ParkUnroutable))
	parking.send("orders", "book")
	assert.Len(t, parking.letters(bus.Parked), 1)
}

func TestAMessageWithNoUUIDIsSentUnderAFreshOne(t *testing.T) {
	s := newScene(t)
	orders := s.collect("orders")
	msg := message.NewMessage("", []byte("book"))
	msg.Metadata.Set("tenant", "acme")
	require.NoError(t, s.publisher.Publish("orders", msg, msg))

	got := orders()
	require.Equal(t, []string{"book", "book"}, payloads(got))
	assert.NotEqual(t, got[0].UUID, got[1].UUID)
	assert.Equal(t, msg.Metadata, got[0].Metadata)
	assert.Empty(t, msg.UUID, "the caller's message")
}

func TestAMalformedMessageIsRefused(t *testing.T) {
	s := newScene(t)
	orders := s.collect("orders")
	vague := bus.NewMessage(nil)
	vague.Metadata.Set(delay.DelayedUntilKey, "tomorrow")

	assert.ErrorIs(t, s.publisher.Publish("orders", nil), bus.ErrInvalid)
	assert.ErrorIs(t, s.publisher.Publish("orders", vague), bus.ErrInvalid)
	assert.Empty(t, orders())
}

func TestPublishHasTheMessagesValuesAndItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := bus.PublishFunc(func(ctx context.Context, _ bus.Outgoing) error {
			assert.Equal(t, "billing", bus.InfoFrom(ctx).Group)
			<-ctx.Done()
			return ctx.Err()
		})
		ended, cancel := context.WithCancel(bus.NewContext(t.Context(), bus.Info{Group: "billing"}, nil))
		cancel()

		began := time.Now()
		err := watermill.NewPublisher(outage, watermill.PublisherConfig{}).Publish("orders", message.NewMessageWithContext(ended, "1", nil))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestWatermillsDelayIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		messages := s.orders()
		later, now := message.NewMessage("later", nil), message.NewMessage("now", nil)
		delay.Message(later, delay.For(2500*time.Millisecond))
		began := time.Now()
		require.NoError(t, s.publisher.Publish("orders", later, now))

		arrivals := map[string]time.Duration{}
		for range 2 {
			msg := <-messages
			arrivals[msg.UUID] = time.Since(began)
			msg.Ack()
		}
		assert.Equal(t, map[string]time.Duration{"now": 0, "later": 2500 * time.Millisecond}, arrivals)
	})
}
