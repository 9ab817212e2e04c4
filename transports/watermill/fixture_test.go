package watermill_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/watermill"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

// A scene is a memory transport and a Watermill publisher on it.
type scene struct {
	*memory.Transport
	t         testing.TB
	publisher *watermill.Publisher
}

func newScene(t testing.TB, opts ...memory.Option) *scene {
	tr := memory.New(opts...)
	t.Cleanup(func() { assert.NoError(t, tr.Close(t.Context())) })
	return &scene{tr, t, watermill.NewPublisher(tr, watermill.PublisherConfig{})}
}

func (s *scene) subscriber(consumerGroup string, route ...router.RouteOption) *watermill.Subscriber {
	sub, err := watermill.NewSubscriber(s, watermill.SubscriberConfig{ConsumerGroup: consumerGroup, Route: route, Logger: quiet})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, sub.Close()) })
	return sub
}

// orders subscribes in the group "orders@billing".
func (s *scene) orders(route ...router.RouteOption) <-chan *message.Message {
	messages, err := s.subscriber("billing", route...).Subscribe(s.t.Context(), "orders")
	require.NoError(s.t, err)
	return messages
}

// send publishes a message whose ID and payload are text.
func (s *scene) send(topic, text string) {
	require.NoError(s.t, s.publisher.Publish(topic, message.NewMessage(text, []byte(text))))
}

// collect declares a group for topic, and returns a function that empties it.
func (s *scene) collect(topic string) func() []*bus.Message {
	require.NoError(s.t, s.Declare(s.t.Context(), bus.Group{Name: topic, Patterns: []string{topic}}))
	return func() (msgs []*bus.Message) {
		s.pull(topic, topic, func(_ context.Context, msg *bus.Message) error {
			msgs = append(msgs, msg)
			return nil
		})
		return msgs
	}
}

// handle passes one message through a route of the group "billing", and returns its dead letters.
func (s *scene) handle(handler bus.Handler, middleware ...bus.Middleware) []bus.DeadLetter {
	require.NoError(s.t, s.Declare(s.t.Context(), bus.Group{Name: "billing", Patterns: []string{"orders"}}))
	order := message.NewMessage("order-1", []byte("book"))
	order.Metadata.Set("correlation_id", "checkout-7")
	require.NoError(s.t, s.publisher.Publish("orders", order))
	s.pull("billing", "orders", handler, middleware...)
	return s.letters("billing")
}

func (s *scene) pull(group, topic string, handler bus.Handler, middleware ...bus.Middleware) {
	r := router.New(s, router.Logger(quiet))
	r.Use(middleware...)
	r.Handle(group, topic, handler, router.Concurrency(1))
	_, err := r.PullAll(s.t.Context())
	require.NoError(s.t, err)
}

func (s *scene) letters(group string) (letters []bus.DeadLetter) {
	for letter, err := range s.DeadLetters(s.t.Context(), group) {
		require.NoError(s.t, err)
		letters = append(letters, letter)
	}
	return letters
}

func payloads(msgs []*bus.Message) (texts []string) {
	for _, msg := range msgs {
		texts = append(texts, string(msg.Payload))
	}
	return texts
}
