package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	wmessage "github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/integration/rig"
)

// natsServer is the NATS backend. Every contender has a file stream that keeps a
// message until its one durable consumer has acknowledged it.
type natsServer struct{ *rig.NATS }

func (*natsServer) name() string { return "nats" }

func (s *natsServer) bareClient() contender {
	return contender{role: bare, name: "bare", setting: "async batches, one callback, pulls of 4000", open: s.openBare}
}

func (s *natsServer) rows() []row {
	contenders := []contender{
		reprise(s),
		{role: peer, name: "watermill", setting: "watermill-nats, 4 subscribers, async acks", open: s.openWatermill},
		s.bareClient(),
	}
	natsRow := func(name, title string, work workload) row {
		return row{
			name: name, title: title, messages: 100_000, work: work, metric: rate, contenders: slices.Clone(contenders),
			targets: []target{{{rate, 2, peer}, {rate, 0.9, bare}}},
		}
	}
	return append([]row{
		natsRow("nats/consume", "consume, empty handler", consuming{}),
		natsRow("nats/publish-64", "64 goroutines publish singly", publishing{goroutines: 64, batch: 1}),
		natsRow("nats/publish-batch", "one goroutine publishes batches of 500", publishing{goroutines: 1, batch: 500}),
	}, wideRows(s, 40_000)...)
}

func (s *natsServer) start(ctx context.Context) (description string, err error) {
	if s.NATS, err = rig.StartNATS(ctx, rig.NATSConfig{Conf: []string{"max_payload: 2MB"}}); err != nil {
		return "", err
	}
	return "NATS " + s.Version() + ", one server on this machine", nil
}

func (s *natsServer) stop() { s.Close() }

// A natsQueue is a run's stream.
type natsQueue struct {
	js      jetstream.JetStream
	stream  string
	subject string
}

// newQueue names a stream. Whatever the run makes under that name is deleted at its end.
func (s *natsServer) newQueue(r *run) (*natsQueue, error) {
	conn, err := nats.Connect(s.URL())
	if err != nil {
		return nil, err
	}
	name := "R" + rand.Text()[:10]
	q := &natsQueue{stream: name, subject: name + "." + topic}
	q.js, err = jetstream.New(conn)
	r.atEnd(func() (err error) {
		defer conn.Close()
		ctx := context.Background()
		for stream := range q.js.StreamNames(ctx).Name() {
			if strings.HasPrefix(stream, name) {
				err = errors.Join(err, q.js.DeleteStream(ctx, stream))
			}
		}
		return err
	})
	return q, err
}

func (q *natsQueue) create(ctx context.Context, consumer jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	stream, err := q.js.CreateStream(ctx, jetstream.StreamConfig{Name: q.stream, Subjects: []string{q.subject}, Retention: jetstream.InterestPolicy})
	if err != nil {
		return nil, err
	}
	consumer.Durable, consumer.FilterSubject = group, q.subject
	if consumer.DeliverSubject != "" {
		_, err = stream.CreatePushConsumer(ctx, consumer)
		return nil, err
	}
	return stream.CreateConsumer(ctx, consumer)
}

func (q *natsQueue) held(ctx context.Context) (int, error) {
	stream, err := q.js.Stream(ctx, q.stream)
	if err != nil {
		return 0, err
	}
	return int(stream.CachedInfo().State.Msgs), nil
}

func (q *natsQueue) settle(ctx context.Context, _ func() error) error { return awaitAcks(ctx, q.held) }

func (s *natsServer) site(_ context.Context, r *run) (string, queue, error) {
	q, err := s.newQueue(r)
	if err != nil {
		return "", nil, err
	}
	return s.URL() + "?namespace=" + strings.ToLower(q.stream), q, nil
}

func (s *natsServer) openWatermill(ctx context.Context, r *run) (client, queue, error) {
	q, err := s.newQueue(r)
	if err == nil {
		_, err = q.create(ctx, jetstream.ConsumerConfig{DeliverSubject: nats.NewInbox(), DeliverGroup: group, MaxAckPending: 4000})
	}
	if err != nil {
		return nil, nil, err
	}
	subjects := func(string, string) *wmnats.SubjectDetail {
		return &wmnats.SubjectDetail{Primary: q.subject, QueueGroup: group}
	}
	js := wmnats.JetStreamConfig{AckAsync: true, DurablePrefix: group, SubscribeOptions: []nats.SubOpt{nats.Bind(q.stream, group), nats.ManualAck()}}
	publisher, err := wmnats.NewPublisher(wmnats.PublisherConfig{URL: s.URL(), SubjectCalculator: subjects, JetStream: js}, watermill.NopLogger{})
	if err != nil {
		return nil, nil, err
	}
	r.atEnd(publisher.Close)
	subscriber, err := wmnats.NewSubscriber(wmnats.SubscriberConfig{
		URL: s.URL(), SubjectCalculator: subjects, QueueGroupPrefix: group, SubscribersCount: 4, CloseTimeout: time.Second, JetStream: js,
	}, watermill.NopLogger{})
	return watermillClient{publisher: onSubject{publisher, q.subject}, subscriber: subscriber, handlers: 1}, q, err
}

// onSubject is needed because watermill-nats publishes to the topic as it is.
type onSubject struct {
	wmessage.Publisher
	subject string
}

func (p onSubject) Publish(_ string, msgs ...*wmessage.Message) error {
	return p.Publisher.Publish(p.subject, msgs...)
}

func (s *natsServer) openBare(ctx context.Context, r *run) (client, queue, error) {
	q, err := s.newQueue(r)
	if err != nil {
		return nil, nil, err
	}
	consumer, err := q.create(ctx, jetstream.ConsumerConfig{MaxAckPending: -1})
	return bareNATSClient{q, consumer, r.metadata}, q, err
}

type bareNATSClient struct {
	*natsQueue
	consumer jetstream.Consumer
	metadata map[string]string // A bare handler reads the headers where they are.
}

func (c bareNATSClient) publish(ctx context.Context, msgs []message) (err error) {
	futures := make([]jetstream.PubAckFuture, len(msgs))
	for i, msg := range msgs {
		header := nats.Header{"id": {msg.id}}
		for key, value := range msg.metadata {
			header.Set(key, value)
		}
		if futures[i], err = c.js.PublishMsgAsync(&nats.Msg{Subject: c.subject, Header: header, Data: msg.payload}); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c bareNATSClient) consume(_ context.Context, handle handler) (func() error, error) {
	sub, err := c.consumer.Consume(func(msg jetstream.Msg) {
		if handle(message{id: msg.Headers().Get("id"), payload: msg.Data(), metadata: c.metadata}) == nil {
			_ = msg.Ack() // The run fails if the stream does not empty.
		}
	}, jetstream.PullMaxMessages(4000))
	return func() error {
		sub.Stop()
		<-sub.Closed()
		return nil
	}, err
}
