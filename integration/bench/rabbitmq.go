package main

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/rabbitpubsub"

	"github.com/reprisebus/reprise/bus"
)

func (*broker) name() string { return "rabbitmq" }

func (b *broker) bareClient() contender { return b.bare(bareSetting{workers: 1}) }

// In every row, messages are persistent and confirmed, and go through a topic
// exchange to a quorum queue.
func (b *broker) rows() []row {
	defaults := reprise(b)
	soon := []time.Duration{100 * time.Millisecond}
	failOnce := consuming{failures: func(int) int { return 1 }}
	const longest = 3 * time.Second
	return append([]row{{
		name: "rabbitmq/consume", title: "consume, empty handler",
		messages: 80_000, work: consuming{}, metric: rate,
		contenders: []contender{
			defaults,
			b.watermill(watermillSetting{handlers: 4, prefetch: 250}),
			b.gocloud(gocloudSetting{receivers: 1, prefetch: 10_000}),
			b.bare(bareSetting{workers: 1}),
			b.bareWithHeader(bareSetting{workers: 1}),
		},
		targets: []target{{{rate, 1.8, peer}, {rate, 0.95, bare}}},
	}, {
		name: "rabbitmq/consume-5ms", title: "consume, 5 ms handler, 256 at once",
		messages: 50_000, work: consuming{pause: func(int) time.Duration { return 5 * time.Millisecond }}, metric: rate,
		contenders: []contender{
			reprise(b, concurrency(256)),
			b.watermill(watermillSetting{handlers: 256, prefetch: 8}),
			b.gocloud(gocloudSetting{receivers: 256, prefetch: 10_000}),
			b.bare(bareSetting{workers: 256}),
			b.bareWithHeader(bareSetting{workers: 256}),
		},
		targets: []target{{{rate, 2.3, peer}}},
	}, {
		name: "rabbitmq/publish-64", title: "64 goroutines publish singly",
		messages: 40_000, work: publishing{goroutines: 64, batch: 1}, metric: rate,
		contenders: []contender{
			defaults,
			b.watermill(watermillSetting{confirming: 64}),
			b.gocloud(gocloudSetting{}),
			b.bare(bareSetting{}),
			b.bareWithHeader(bareSetting{}),
		},
		targets: []target{{{rate, 1.6, peer}}, {{cpu, 0.5, peer}}},
	}, {
		name: "rabbitmq/publish-batch", title: "one goroutine publishes batches of 500",
		messages: 50_000, work: publishing{goroutines: 1, batch: 500}, metric: rate,
		contenders: []contender{
			defaults,
			b.watermill(watermillSetting{}),
			b.gocloud(gocloudSetting{}),
			b.bare(bareSetting{}),
			b.bareWithHeader(bareSetting{}),
		},
		targets: []target{{{rate, 0.95, bare}}},
	}, {
		name: "rabbitmq/publish-1", title: "one goroutine publishes singly",
		messages: 3_000, work: publishing{goroutines: 1, batch: 1}, metric: rate,
		contenders: []contender{
			defaults,
			b.watermill(watermillSetting{confirming: 1}),
			b.gocloud(gocloudSetting{}),
			b.bare(bareSetting{writeThrough: true}),
			b.bareWithHeader(bareSetting{writeThrough: true}),
		},
		targets: []target{{{rate, 0.95, bare}}},
	}, {
		name: "rabbitmq/fail-once", title: "every message fails once, and is retried after 100 ms",
		messages: 20_000, work: failOnce, metric: rate,
		contenders: []contender{
			reprise(b, retries(soon...)),
			b.bare(bareSetting{workers: 1, retries: soon}),
		},
		targets: []target{{{rate, 0.9, bare}}},
	}, {
		name: "rabbitmq/lateness", title: "random delays of 0.1 to 3 s at 3,000 a second; none may be early",
		messages: 12_000, metric: lateP99, details: []metric{lateMedian},
		work:       scheduling{perSecond: 3000, shortest: 100 * time.Millisecond, longest: longest, warmUp: tierTTLs(longest)},
		contenders: []contender{defaults, b.bare(bareSetting{workers: 1})},
		targets:    []target{{{lateP99, 2, bare}}},
	}, {
		// Watermill retries by sleeping in the handler. Here that is 14,000 s of
		// sleep, or over seven minutes a run with 32 handlers, so it is left out.
		name: "rabbitmq/poison", title: "10% always fail, retried at 1, 2 and 4 s; time until the others are done",
		messages: 20_000, work: consuming{failures: everyTenth}, metric: elapsed,
		contenders: []contender{
			defaults,
			defaults.asControl("no failures", consuming{}),
			b.bare(bareSetting{workers: 1, retries: usualRetries}),
		},
		targets: []target{{{elapsed, 2, control}}},
	},
		wideRow(b, "bindings", "Every message fails once, beside 2,500 other bindings", 6_000, failOnce,
			reprise(b, retries(soon...), setting{apply: declareBystander}), reprise(b, retries(soon...)).asControl("without", nil)),
	}, wideRows(b, 20_000)...)
}

// declareBystander makes about as many bindings as 500 groups have.
func declareBystander(ctx context.Context, c *repriseClient) error {
	bystander := bus.Group{Name: "bystander"}
	for i := range 1250 {
		bystander.Patterns = append(bystander.Patterns, fmt.Sprint("other.t", i))
	}
	return c.transport.Declare(ctx, bystander)
}

func everyTenth(number int) int {
	if number%10 == 0 {
		return always
	}
	return 0
}

type watermillSetting struct {
	// confirming is the size of a pool of channels that wait for each confirm.
	// Zero publishes in transactions, its fastest way to store a batch.
	confirming         int
	handlers, prefetch int
}

func (s watermillSetting) String() string {
	switch {
	case s.handlers > 0:
		return fmt.Sprintf("%d handlers, prefetch %d each", s.handlers, s.prefetch)
	case s.confirming > 0:
		return fmt.Sprintf("confirms, channel pool of %d", s.confirming)
	default:
		return "transactions"
	}
}

func (b *broker) watermill(s watermillSetting) contender {
	return b.contender(peer, "watermill", s, func(_ context.Context, r *run, q *rabbitQueue) (client, error) {
		constant := wamqp.GenerateQueueNameConstant
		config := wamqp.NewDurablePubSubConfig(q.url, constant(group))
		config.Exchange.GenerateName, config.Exchange.Type = constant(exchange), amqp.ExchangeTopic
		config.Queue.Arguments = quorum()
		config.QueueBind.GenerateRoutingKey = constant(topic)
		config.Consume.Qos.PrefetchCount = s.prefetch
		config.Publish = wamqp.PublishConfig{
			GenerateRoutingKey: constant(topic),
			ChannelPoolSize:    max(s.confirming, 1),
			ConfirmDelivery:    s.confirming > 0,
			Transactional:      s.confirming == 0,
		}
		publisher, err := wamqp.NewPublisher(config, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		r.atEnd(publisher.Close)
		subscriber, err := wamqp.NewSubscriber(config, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		r.atEnd(subscriber.Close)
		return watermillClient{publisher, subscriber, s.handlers}, q.declare()
	})
}

type gocloudSetting struct{ receivers, prefetch int }

func (s gocloudSetting) String() string {
	if s.receivers == 0 {
		return "concurrent sends share a batch"
	}
	return fmt.Sprintf("concurrency %d, prefetch %d", s.receivers, s.prefetch)
}

func (b *broker) gocloud(s gocloudSetting) contender {
	const routingKey = "key"
	return b.contender(peer, "gocloud", s, func(ctx context.Context, r *run, q *rabbitQueue) (client, error) {
		publishing, consuming, err := q.dialPair(amqp.Config{})
		if err != nil {
			return nil, err
		}
		return gocloudClient{
			topic:        rabbitpubsub.OpenTopic(publishing, exchange, &rabbitpubsub.TopicOptions{KeyName: routingKey}),
			subscription: rabbitpubsub.OpenSubscription(consuming, group, &rabbitpubsub.SubscriptionOptions{PrefetchCount: &s.prefetch}),
			receivers:    s.receivers,
			prepare:      func(msg *pubsub.Message) { msg.Metadata[routingKey], msg.BeforeSend = topic, persist },
		}.in(ctx, r), q.declare()
	})
}

// persist makes a gocloud message persistent, which its driver does not.
func persist(as func(any) bool) error { //nolint:forbidigo // The library fixes the signature.
	var publishing *amqp.Publishing
	if !as(&publishing) {
		return fmt.Errorf("gocloud gave no %T to make persistent", publishing)
	}
	publishing.DeliveryMode = amqp.Persistent
	return nil
}
