package rabbitmq_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
	"github.com/reprisebus/reprise/transports/watermill"
)

// bridgeFeatures holds what is true of every subscription. These stay off:
//
//   - ExactlyOnceDelivery: a message whose ack is lost is delivered again.
//   - NewSubscriberReceivesOldMessages: a group is a queue, and keeps nothing that was acked.
//   - ContextPreserved: a message is stored, and its context is not.
//   - RestartServiceCommand: the node is shared, and the suite's TestReconnect races
//     on its own list of messages. restart_test.go covers restarts.
//   - RequireSingleInstance, GuaranteedOrderWithSingleSubscriber and ForceShort: they only weaken the suite.
var bridgeFeatures = tests.Features{
	ConsumerGroups: true,
	Persistent:     true,
}

// GuaranteedOrder is off here, because later messages pass one that was nacked.
func TestWatermillsSuitePassesThroughTheBridge(t *testing.T) {
	runWatermillsSuite(onMain(t), bridgeFeatures, nil)
}

func TestWatermillsSuitePassesThroughTheBridgeInOrder(t *testing.T) {
	features := bridgeFeatures
	features.GuaranteedOrder = true
	// The suite nacks the first message 300 times, and all the others wait for it.
	briskly := middleware.Retry(middleware.Exponential(time.Millisecond, 1, time.Millisecond, math.MaxInt))
	runWatermillsSuite(onMain(t), features, []bus.PublishMiddleware{keyByTopic}, router.Ordered(), router.Use(briskly))
}

// runWatermillsSuite gives each of the suite's Pub/Subs a transport of its own.
func runWatermillsSuite(s *site, features tests.Features, publishing []bus.PublishMiddleware, route ...router.RouteOption) {
	inGroup := func(t *testing.T, consumerGroup string) (message.Publisher, message.Subscriber) {
		tr := (&site{t: t, node: s.node, url: s.url}).open(rabbitmq.Config{})
		sub, err := watermill.NewSubscriber(tr, watermill.SubscriberConfig{ConsumerGroup: consumerGroup, Route: route, Logger: quiet})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, sub.Close()) })
		return watermill.NewPublisher(bus.Intercept(tr, publishing...), watermill.PublisherConfig{}), sub
	}
	tests.TestPubSub(s.t, features, func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, "suite") }, inGroup)
}

func keyByTopic(next bus.PublishFunc) bus.PublishFunc {
	return func(ctx context.Context, out bus.Outgoing) error {
		for _, msg := range out.Messages {
			bus.SetKey(msg, out.Topic)
		}
		return next(ctx, out)
	}
}
