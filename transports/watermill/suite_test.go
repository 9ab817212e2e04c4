package watermill_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/watermill"
)

// features holds what is true of every subscription. These stay off:
//
//   - ExactlyOnceDelivery: a message whose Ack comes after Close is delivered again.
//   - NewSubscriberReceivesOldMessages: a group is a queue, and keeps nothing that was acked.
//   - ContextPreserved: a message is stored, and its context is not.
//   - RestartServiceCommand: there is no server to restart.
//   - RequireSingleInstance, GuaranteedOrderWithSingleSubscriber and ForceShort: they only weaken the suite.
var features = tests.Features{
	ConsumerGroups: true,
	Persistent:     true, // across publishers and subscribers, which is what the suite means
}

// GuaranteedOrder is off here, because later messages pass one that was nacked.
func TestWatermillsSuitePasses(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	runSuite(t, features, s, s)
}

func TestWatermillsSuitePassesInOrderWithOneKey(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	ordered := features
	ordered.GuaranteedOrder = true
	// The suite nacks the first message 300 times, and all the others wait for it.
	briskly := middleware.Retry(middleware.Exponential(time.Millisecond, 1, time.Millisecond, math.MaxInt))
	runSuite(t, ordered, s, bus.Intercept(s, oneKey), router.Ordered(), router.Use(briskly))
}

func runSuite(t *testing.T, features tests.Features, s *scene, p bus.Publisher, route ...router.RouteOption) {
	inGroup := func(_ *testing.T, consumerGroup string) (message.Publisher, message.Subscriber) {
		return watermill.NewPublisher(p, watermill.PublisherConfig{}), s.subscriber(consumerGroup, route...)
	}
	tests.TestPubSub(t, features, func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, "suite") }, inGroup)
}

func oneKey(next bus.PublishFunc) bus.PublishFunc {
	return func(ctx context.Context, out bus.Outgoing) error {
		for _, msg := range out.Messages {
			bus.SetKey(msg, out.Topic)
		}
		return next(ctx, out)
	}
}
