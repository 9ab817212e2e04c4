package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/integration/rig"
)

// A broker is the RabbitMQ backend.
type broker struct {
	url  string
	node *rig.Rabbit // nil if the broker is not ours
}

func (b *broker) start(ctx context.Context) (description string, err error) {
	note := "already running; the last acks are checked, but not timed"
	if b.url == "" {
		if b.node, err = rig.StartRabbit(ctx, rig.RabbitConfig{}); err != nil {
			return "", err
		}
		b.url, note = b.node.URL(), "one node on this machine"
	}
	conn, err := amqp.Dial(b.url)
	if err != nil {
		b.stop()
		return "", fmt.Errorf("reach RabbitMQ: %w", err)
	}
	defer conn.Close()
	return fmt.Sprintf("RabbitMQ %s on %s, %s", conn.Properties["version"], conn.Properties["platform"], note), nil
}

func (b *broker) stop() {
	if b.node != nil {
		b.node.Close()
	}
}

// dial opens a connection for the length of a run.
func (b *broker) dial(r *run, config amqp.Config) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig(b.url, config)
	if err == nil {
		r.atEnd(conn.Close)
	}
	return conn, err
}

// dialPair opens a connection for each direction, as Reprise and Watermill do.
func (b *broker) dialPair(r *run, config amqp.Config) (publishing, consuming *amqp.Connection, err error) {
	if publishing, err = b.dial(r, config); err == nil {
		consuming, err = b.dial(r, config)
	}
	return publishing, consuming, err
}

// contender gives open a fresh queue, which it has to declare, for each run.
func (b *broker) contender(part role, name string, setting fmt.Stringer, open func(context.Context, *run, *rabbitQueue) (client, error)) contender {
	return contender{role: part, name: name, setting: setting.String(), open: func(ctx context.Context, r *run) (client, queue, error) {
		q, err := b.newQueue(r)
		if err != nil {
			return nil, nil, err
		}
		c, err := open(ctx, r, q)
		return c, q, err
	}}
}

// A rabbitQueue is a run's queue, watched over a connection of its own. All the
// run's other names start with that of its topic exchange.
type rabbitQueue struct {
	name, exchange string
	run            *run
	node           *rig.Rabbit
	admin          *amqp.Channel
}

func (b *broker) newQueue(r *run) (*rabbitQueue, error) {
	conn, err := b.dial(r, amqp.Config{})
	if err != nil {
		return nil, err
	}
	q := &rabbitQueue{exchange: "bench-" + strings.ToLower(rand.Text()[:8]), run: r, node: b.node}
	q.name = q.qualify(group)
	if q.admin, err = conn.Channel(); err != nil {
		return nil, err
	}
	r.atEnd(func() error {
		return errors.Join(q.delete([]string{group}, nil), q.admin.ExchangeDelete(q.exchange, false, false))
	})
	return q, nil
}

func (q *rabbitQueue) qualify(name string) string { return q.exchange + "." + name }

func quorum() amqp.Table { return amqp.Table{"x-queue-type": "quorum"} }

func (q *rabbitQueue) declare() error {
	if err := q.declareExchange(q.exchange, amqp.ExchangeTopic); err != nil {
		return err
	}
	return q.declareQueue(q.name, quorum(), q.exchange, topic)
}

func (q *rabbitQueue) declareExchange(name, kind string) error {
	return q.admin.ExchangeDeclare(name, kind, true, false, false, false, nil)
}

func (q *rabbitQueue) declareQueue(name string, args amqp.Table, exchange, pattern string) error {
	if _, err := q.admin.QueueDeclare(name, true, false, false, false, args); err != nil {
		return err
	}
	return q.admin.QueueBind(name, pattern, exchange, false, nil)
}

// delete takes unqualified names. They need not exist.
func (q *rabbitQueue) delete(queues, exchanges []string) error {
	for _, name := range queues {
		if _, err := q.admin.QueueDelete(q.qualify(name), false, false, false); err != nil {
			return err
		}
	}
	for _, name := range exchanges {
		if err := q.admin.ExchangeDelete(q.qualify(name), false, false); err != nil {
			return err
		}
	}
	return nil
}

func (q *rabbitQueue) held(context.Context) (int, error) {
	state, err := q.admin.QueueDeclarePassive(q.name, true, false, false, false, nil)
	return state.Messages, err
}

// settle asks our own node how many messages the queue still answers for. AMQP
// hides the unacknowledged ones, so another broker can only be checked afterwards.
func (q *rabbitQueue) settle(ctx context.Context, stop func() error) error {
	if q.node == nil {
		q.run.atEnd(func() error { return q.audit(ctx, stop) })
		return nil
	}
	return awaitAcks(ctx, q.outstanding)
}

// audit stops the consumer, which brings unacknowledged messages back in sight.
// Timing that would be unfair: Watermill takes over a second to stop 256 handlers.
func (q *rabbitQueue) audit(ctx context.Context, stop func() error) error {
	const lull = 200 * time.Millisecond
	time.Sleep(lull) // Closing a channel can lose the acks sent just before.
	if err := stop(); err != nil || q.run.endless.Load() {
		return err
	}
	time.Sleep(lull) // The broker requeues in the background.
	left, err := q.held(ctx)
	if left > 0 {
		return fmt.Errorf("%d messages were never acknowledged", left)
	}
	return err
}

func (q *rabbitQueue) outstanding(ctx context.Context) (int, error) {
	queues, err := q.node.Queues(ctx, "/")
	i := slices.IndexFunc(queues, func(listed rig.Queue) bool { return listed.Name == q.name })
	if i < 0 {
		return 0, errors.Join(fmt.Errorf("queue %s is not listed", q.name), err, context.Cause(ctx))
	}
	return queues[i].Ready + queues[i].Unacked, nil
}
