package rabbitmq_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

var named = wamqp.GenerateQueueNameConstant

func onExchange(kind string, bindArgs amqp.Table) wamqp.Config {
	return wamqp.Config{
		Exchange:  wamqp.ExchangeConfig{GenerateName: named("shop"), Type: kind, Durable: true},
		QueueBind: wamqp.QueueBindConfig{Arguments: bindArgs},
	}
}

func ownQueue(name string, args amqp.Table) *wamqp.Config {
	return &wamqp.Config{Queue: wamqp.QueueConfig{GenerateName: named(name), Durable: true, Arguments: args}}
}

func tagged(metadata map[string]string) *bus.Message {
	msg := bus.NewMessage(nil)
	msg.Metadata = metadata
	return msg
}

func TestOnAnyExchangeRetriesAndReplaysReachOnlyTheFailingGroup(t *testing.T) {
	t.Parallel()
	both, one := map[string]string{"region": "eu", "plan": "pro"}, map[string]string{"region": "eu"}
	for name, c := range map[string]struct {
		topology  wamqp.Config
		pattern   string
		hit, miss map[string]string
		missTopic string // empty if every message is routed
	}{
		"direct":      {onExchange("direct", nil), "order.placed", both, both, "order.paid"},
		"topic":       {onExchange("topic", nil), "order.*", both, both, "refund.made"},
		"fanout":      {onExchange("fanout", nil), "#", both, nil, ""},
		"headers all": {onExchange("headers", amqp.Table{"x-match": "all", "region": "eu", "plan": "pro"}), "#", both, one, "order.placed"},
		"headers any": {onExchange("headers", amqp.Table{"x-match": "any", "region": "eu", "plan": "pro"}), "#", one, nil, "order.placed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := onMain(t)
			group := rabbitmq.GroupConfig{Topology: &c.topology}
			tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"billing": group, "email": group}})
			billing := s.failing(tr, "billing", c.pattern)
			var email spy
			s.serve(tr, func(r *router.Router) { r.Handle("email", c.pattern, email.handler(nil)) })

			shop := tr.PublisherFor(c.topology)
			require.NoError(t, shop.Publish(t.Context(), "order.placed", tagged(c.hit)))
			if c.missTopic != "" {
				require.ErrorIs(t, shop.Publish(t.Context(), c.missTopic, tagged(c.miss)), bus.ErrUnroutable)
			}
			require.ErrorIs(t, tr.Publish(t.Context(), "order.placed", tagged(c.hit)), bus.ErrUnroutable, "the groups are not on Reprise's exchange")
			require.ErrorIs(t, shop.PublishAfter(t.Context(), time.Second, "order.placed", tagged(c.hit)), errors.ErrUnsupported)

			s.awaitLetters(tr, "billing", 1)
			_, err := tr.Replay(t.Context(), "billing", bus.All())
			require.NoError(t, err)
			for _, call := range billing.await(t, 4) {
				assert.Equal(t, "order.placed", call.Topic)
				assert.Equal(t, "shop", propertiesOf(t, call.Native).Exchange)
			}
			assert.Len(t, email.await(t, 1), 1)
		})
	}
}

func TestWatermillsExchangeForEachTopicNamesTheTopic(t *testing.T) {
	s := onMain(t)
	topology := wamqp.NewDurablePubSubConfig(s.url, named("billing-legacy"))
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"billing": {Topology: &topology}}})
	billing := s.failing(tr, "billing", "orders", router.Also("refunds"))
	s.publish(tr.PublisherFor(topology), "refunds", 1)
	for _, call := range billing.await(t, 2) {
		assert.Equal(t, "refunds", call.Topic)
	}
}

func TestAnExistingQueueIsConsumedAsItIs(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"billing": {ExistingQueue: "legacy jobs"}}})
	group := bus.Group{Name: "billing", Patterns: []string{"#"}}
	require.ErrorContains(t, tr.Declare(t.Context(), group), `find queue "legacy jobs"`)

	_, err := s.channel().QueueDeclare("legacy jobs", true, false, false, false, amqp.Table{"x-max-length": int32(5)})
	require.NoError(t, err)
	s.publishRaw("", "legacy jobs", amqp.Publishing{Body: []byte("waiting")})
	billing := s.failing(tr, "billing", "#")

	assert.Equal(t, "waiting", string(s.awaitLetters(tr, "billing", 1)[0].Message.Payload))
	_, err = tr.Replay(t.Context(), "billing", bus.All())
	require.NoError(t, err)
	assert.Equal(t, "legacy jobs", billing.await(t, 4)[3].Topic)
}

func TestAUsersDeliveryLimitNeverDeletesAMessage(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		jobs := ownQueue("jobs", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int32(2)})
		tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"work": {Topology: jobs}}})
		group := bus.Group{Name: "work", Patterns: []string{"job"}}
		require.NoError(t, tr.Declare(t.Context(), group))
		sent := s.publish(tr, "job", 1)[0]

		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for range 6 {
			consumer, err := tr.Consume(ctx, group, bus.ConsumeOptions{Concurrency: 1})
			require.NoError(t, err)
			d, err := consumer.Next(ctx)
			require.NoError(t, err)
			assert.Equal(t, sent.UUID, d.Message().UUID)
			assert.Equal(t, 1, d.Info().Attempt)
			require.NoError(t, consumer.Close(ctx))
		}
	})
}

func TestAClassicQueueDeliversTransientMessagesByPriority(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{
		Groups: map[string]rabbitmq.GroupConfig{"work": {Topology: ownQueue("jobs", amqp.Table{"x-max-priority": int32(5)})}},
		Marshaler: wamqp.DefaultMarshaler{NotPersistentDeliveryMode: true, PostprocessPublishing: func(p amqp.Publishing) amqp.Publishing {
			priority, _ := strconv.Atoi(string(p.Body))
			p.Priority = uint8(priority)
			return p
		}},
	})
	s.declare(tr, "work", "job")
	s.publish(tr, "job", 4)
	s.awaitQueue("jobs", func(q rig.Queue) bool { return q.Type == "classic" && q.Ready == 4 })

	var order []string
	for _, call := range s.failing(tr, "work", "job", router.Concurrency(1)).await(t, 8) {
		mode := propertiesOf(t, call.Native).DeliveryMode
		assert.Equal(t, call.Attempt > 1, mode == amqp.Persistent, "only what waits in a tier is persistent")
		if call.Attempt == 1 {
			order = append(order, string(call.msg.Payload))
		}
	}
	assert.Equal(t, []string{"3", "2", "1", "0"}, order)
}

func TestEachInstanceOfATemporaryGroupGetsItsOwnCopyAndItsOwnRetries(t *testing.T) {
	autoDeleted := &wamqp.Config{Queue: wamqp.QueueConfig{GenerateName: named(""), Exclusive: true, AutoDelete: true}}
	for name, c := range map[string]struct {
		group rabbitmq.GroupConfig
		opts  []router.RouteOption
	}{
		"by route option": {opts: []router.RouteOption{router.Temporary()}},
		"by queue config": {group: rabbitmq.GroupConfig{Topology: autoDeleted}},
	} {
		t.Run(name, func(t *testing.T) {
			s := onMain(t)
			cfg := rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"cache": c.group}}
			one, other := s.open(cfg), s.open(cfg)
			var failing, healthy spy
			stopOne := s.serve(one, func(r *router.Router) {
				r.Use(middleware.Retry(middleware.Delays(twoTiers)))
				r.Handle("cache", "price.*", failing.handler(failUntil(2)), c.opts...)
			})
			stopOther := s.serve(other, func(r *router.Router) { r.Handle("cache", "price.*", healthy.handler(nil), c.opts...) })

			const n = 500 // enough for the window to change
			s.publish(one, "price.changed", n)
			failing.await(t, 2*n)
			s.awaitEmpty()
			assert.Len(t, failing.seen(), 2*n)
			assert.Len(t, healthy.seen(), n)

			stopOne()
			stopOther()
			require.NoError(t, errors.Join(one.Close(t.Context()), other.Close(t.Context())))
			s.awaitQueues(func(queues []rig.Queue) bool {
				return !slices.ContainsFunc(queues, func(q rig.Queue) bool { return q.Name != "cache.dead" && q.Name[:5] == "cache" })
			})
		})
	}
}

func TestWithoutAcksABacklogStaysOnTheBrokerAndRetriesStillWork(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"metrics": {NoAck: true}}})
	s.declare(tr, "metrics", "sample")
	const n = 60_000
	s.publish(tr, "sample", n)

	var calls spy
	proceed := make(chan struct{})
	s.serve(tr, func(r *router.Router) {
		r.Use(middleware.Retry(middleware.Delays(twoTiers)))
		r.Handle("metrics", "sample", calls.handler(func(ctx context.Context, msg *bus.Message) error {
			<-proceed
			if string(msg.Payload) == "7" {
				return failUntil(2)(ctx, msg)
			}
			return nil
		}))
	})
	s.awaitQueue("metrics", func(q rig.Queue) bool { return q.Consumers == 0 && q.Unacked == 0 && q.Ready > 0 && q.Ready < n })
	close(proceed)
	calls.await(t, n+1)
}

func TestInABatchTheErrorSaysWhichMessagesWereUnroutable(t *testing.T) {
	s := onMain(t)
	topology := onExchange("headers", amqp.Table{"region": "eu"})
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"eu": {Topology: &topology}}})
	s.declare(tr, "eu", "#")
	msgs, want := make([]*bus.Message, 6000), map[int]error{}
	for i := range msgs {
		if msgs[i] = tagged(map[string]string{"region": "eu"}); i%3 == 0 {
			msgs[i].Metadata["region"], want[i] = "us", bus.ErrUnroutable
		}
	}
	var failure *bus.PublishError
	require.ErrorAs(t, tr.PublisherFor(topology).Publish(t.Context(), "order.placed", msgs...), &failure)
	assert.Equal(t, want, failure.Failed)
	s.awaitQueue("eu", func(q rig.Queue) bool { return q.Ready == len(msgs)-len(want) })
}

func TestUnroutableMessagesCanBeDroppedOrParkedAndReplayed(t *testing.T) {
	s := onMain(t)
	s.publish(s.openURL(s.url+"?unroutable=drop", rabbitmq.Config{}), "order.dropped", 1)

	topology := onExchange("topic", nil)
	tr := s.open(rabbitmq.Config{Unroutable: bus.ParkUnroutable, Groups: map[string]rabbitmq.GroupConfig{"legacy": {Topology: &topology}}})
	ours, theirs := s.publish(tr, "order.placed", 1)[0], s.publish(tr.PublisherFor(topology), "order.paid", 1)[0]
	letters := s.awaitLetters(tr, bus.Parked, 2)
	assert.Equal(t, []string{"order.placed", "order.paid"}, []string{letters[0].Topic, letters[1].Topic})
	assert.WithinDuration(t, time.Now(), letters[0].DeadAt, patience)

	n, err := tr.Replay(t.Context(), bus.Parked, bus.All())
	require.ErrorIs(t, err, bus.ErrUnroutable)
	assert.Zero(t, n)

	var billing, legacy spy
	s.serve(tr, func(r *router.Router) {
		r.Handle("billing", "order.*", billing.handler(nil))
		r.Handle("legacy", "order.*", legacy.handler(nil))
	})
	n, err = tr.Replay(t.Context(), bus.Parked, bus.All())
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.True(t, ours.Equals(billing.await(t, 1)[0].msg))
	assert.True(t, theirs.Equals(legacy.await(t, 1)[0].msg))
	s.awaitEmpty()
}

func TestAFullQueueDoesNotDelayAnotherGroupsRetries(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		small := ownQueue("small", amqp.Table{"x-max-length": int32(1), "x-overflow": "reject-publish"})
		tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"full": {Topology: small}}})
		s.declare(tr, "full", "report")
		s.publish(tr, "report", 1)
		require.ErrorIs(t, tr.Publish(t.Context(), "report", bus.NewMessage(nil)), rabbitmq.ErrRefused)
		require.NoError(t, tr.PublishAfter(t.Context(), twoTiers, "report", numbered(200)...))

		billing := s.failing(tr, "billing", "order.*")
		s.publish(tr, "order.placed", 1)
		billing.await(t, 2)
		s.awaitQueue("full.retry", func(q rig.Queue) bool { return q.Ready == 200 })
	})
}

func TestALowerPayloadLimitIsLearntWithoutFailingOtherMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewRabbit(t, rig.RabbitConfig{Conf: []string{"max_message_size = 4096"}}))
	tr := s.open(rabbitmq.Config{})
	s.declare(tr, "billing", "#")
	large := bus.NewMessage(make([]byte, 5000))

	var failure *bus.PublishError
	require.ErrorAs(t, tr.Publish(t.Context(), "order.placed", large, bus.NewMessage(nil)), &failure)
	require.Len(t, failure.Failed, 1)
	require.ErrorIs(t, failure.Failed[0], bus.ErrTooLarge)
	require.ErrorContains(t, tr.Publish(t.Context(), "order.placed", large), "the limit is 4096")
	s.awaitQueue("billing", func(q rig.Queue) bool { return q.Ready == 1 })
}
