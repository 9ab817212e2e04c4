package main

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/integration/rig"
)

// exchange is the topic exchange of every contender but Reprise, which has its own.
const exchange = "orders"

// A broker is the RabbitMQ backend.
type broker struct{ node *rig.Rabbit }

func (b *broker) start(ctx context.Context) (description string, err error) {
	if b.node, err = rig.StartRabbit(ctx, rig.RabbitConfig{}); err != nil {
		return "", err
	}
	conn, err := amqp.Dial(b.node.URL())
	if err != nil {
		b.stop()
		return "", fmt.Errorf("reach RabbitMQ: %w", err)
	}
	defer conn.Close()
	return fmt.Sprintf("RabbitMQ %s on %s, one node", conn.Properties["version"], conn.Properties["platform"]), nil
}

func (b *broker) stop() { b.node.Close() }

func (b *broker) site(ctx context.Context, r *run) (string, queue, error) {
	q, err := b.newQueue(ctx, r)
	if err != nil {
		return "", nil, err
	}
	return q.url, q, nil
}

// contender gives open a fresh queue, which it has to declare, for each run.
func (b *broker) contender(part role, name string, setting fmt.Stringer, open func(context.Context, *run, *rabbitQueue) (client, error)) contender {
	return contender{role: part, name: name, setting: setting.String(), open: func(ctx context.Context, r *run) (client, queue, error) {
		q, err := b.newQueue(ctx, r)
		if err != nil {
			return nil, nil, err
		}
		c, err := open(ctx, r, q)
		return c, q, err
	}}
}

// A rabbitQueue is the group's queue in a run's own virtual host, watched over a
// connection of its own.
type rabbitQueue struct {
	url   string
	run   *run
	node  *rig.Rabbit
	admin *amqp.Channel
}

func (b *broker) newQueue(ctx context.Context, r *run) (q *rabbitQueue, err error) {
	q = &rabbitQueue{run: r, node: b.node}
	if q.url, err = b.node.AddVHost(ctx); err != nil {
		return nil, err
	}
	r.atEnd(func() error { return b.node.DeleteVHost(context.WithoutCancel(ctx), rig.VHostOf(q.url)) })
	conn, err := q.dial(amqp.Config{})
	if err == nil {
		q.admin, err = conn.Channel()
	}
	return q, err
}

// dial opens a connection for the length of the run.
func (q *rabbitQueue) dial(config amqp.Config) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig(q.url, config)
	if err == nil {
		q.run.atEnd(conn.Close)
	}
	return conn, err
}

// dialPair opens a connection for each direction, as Reprise and Watermill do.
func (q *rabbitQueue) dialPair(config amqp.Config) (publishing, consuming *amqp.Connection, err error) {
	if publishing, err = q.dial(config); err == nil {
		consuming, err = q.dial(config)
	}
	return publishing, consuming, err
}

func quorum() amqp.Table { return amqp.Table{"x-queue-type": "quorum"} }

func (q *rabbitQueue) declare() error {
	if err := q.declareExchange(exchange, amqp.ExchangeTopic); err != nil {
		return err
	}
	return q.declareQueue(group, quorum(), exchange, topic)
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

func (q *rabbitQueue) held(context.Context) (int, error) {
	state, err := q.admin.QueueDeclarePassive(group, true, false, false, false, nil)
	return state.Messages, err
}

// settle asks the node itself, since AMQP hides the messages that are unacknowledged.
func (q *rabbitQueue) settle(ctx context.Context, _ func() error) error {
	return awaitAcks(ctx, func(ctx context.Context) (outstanding int, err error) {
		queues, err := q.node.QueuesNamed(ctx, rig.VHostOf(q.url), "^"+group+"[0-9]*$")
		for _, listed := range queues {
			outstanding += listed.Ready + listed.Unacked
		}
		if err == nil && len(queues) == 0 {
			err = errors.New("the group's queue is not listed")
		}
		return outstanding, err
	})
}
