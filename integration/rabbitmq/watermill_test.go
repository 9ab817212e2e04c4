package rabbitmq_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// onOurExchange points Watermill at the exchange that Reprise publishes to.
func onOurExchange(url, pattern string) wamqp.Config {
	config := wamqp.NewDurablePubSubConfig(url, wamqp.GenerateQueueNameConstant("watermill"))
	config.Exchange.GenerateName = func(string) string { return "reprise" }
	config.Exchange.Type = "topic"
	config.Publish.GenerateRoutingKey = func(topic string) string { return topic }
	config.QueueBind.GenerateRoutingKey = func(string) string { return pattern }
	return config
}

func TestWatermillsPublisherFeedsOurHandler(t *testing.T) {
	s := onMain(t)
	var billing spy
	s.serve(s.open(rabbitmq.Config{}), func(r *router.Router) {
		r.Use(middleware.Retry(middleware.Delays(10 * time.Millisecond)))
		r.Handle("billing", "order.*", billing.handler(failUntil(2)))
	})
	publisher, err := wamqp.NewPublisher(onOurExchange(s.url, ""), watermill.NopLogger{})
	require.NoError(t, err)
	defer publisher.Close()

	sent := message.NewMessage("order-1", []byte("payload"))
	sent.Metadata.Set("tenant", "acme")
	require.NoError(t, publisher.Publish("order.placed", sent))

	for _, call := range billing.await(t, 2) {
		assert.Equal(t, "order.placed", call.Topic)
		assert.True(t, sent.Equals(call.msg), "got %+v", call.msg)
	}
}

func TestWatermillsSubscriberReadsWhatWePublish(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	subscriber, err := wamqp.NewSubscriber(onOurExchange(s.url, "order.*"), watermill.NopLogger{})
	require.NoError(t, err)
	defer subscriber.Close()
	received, err := subscriber.Subscribe(t.Context(), "order.*")
	require.NoError(t, err)

	sent := bus.NewMessage([]byte("payload"))
	sent.Metadata.Set("tenant", "acme")
	require.NoError(t, tr.Publish(t.Context(), "order.placed", sent))

	select {
	case got := <-received:
		got.Ack()
		assert.True(t, sent.Equals(got), "got %+v", got)
	case <-time.After(patience):
		t.Fatal("Watermill received nothing")
	}
}
