package rabbitmq

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A plan is a piece of topology, all of it durable.
type plan struct {
	exchanges []exchange
	queues    []queue
	bindings  []binding
}

type exchange struct {
	name, kind string
	args       amqp.Table
}

type queue struct {
	name string
	args amqp.Table
}

// A binding leads from an exchange to either a queue or another exchange.
type binding struct {
	from, queue, exchange, key string
}

// declare creates whatever is missing. It never deletes: a conflict with what
// exists is the broker's error, which names the argument.
func (p plan) declare(ch *amqp.Channel) error {
	for _, e := range p.exchanges {
		if err := ch.ExchangeDeclare(e.name, e.kind, true, false, false, false, e.args); err != nil {
			return fmt.Errorf("declare exchange %q: %w", e.name, err)
		}
	}
	for _, q := range p.queues {
		if _, err := ch.QueueDeclare(q.name, true, false, false, false, q.args); err != nil {
			return fmt.Errorf("declare queue %q: %w", q.name, err)
		}
	}
	return p.bind(ch)
}

func (p plan) bind(ch *amqp.Channel) error {
	for _, b := range p.bindings {
		var err error
		if b.queue != "" {
			err = ch.QueueBind(b.queue, b.key, b.from, false, nil)
		} else {
			err = ch.ExchangeBind(b.exchange, b.key, b.from, false, nil)
		}
		if err != nil {
			return fmt.Errorf("bind %q to exchange %q: %w", cmp.Or(b.queue, b.exchange), b.from, err)
		}
	}
	return nil
}

// findExchanges fails with NOT_FOUND if one of the plan's exchanges is missing.
func (p plan) findExchanges(ch *amqp.Channel) error {
	for _, e := range p.exchanges {
		if err := ch.ExchangeDeclarePassive(e.name, e.kind, true, false, false, false, nil); err != nil {
			return fmt.Errorf("find exchange %q: %w", e.name, err)
		}
	}
	return nil
}

// findQueues fails with NOT_FOUND if one of the plan's queues is missing.
func (p plan) findQueues(ch *amqp.Channel) error {
	for _, q := range p.queues {
		if err := findQueues(ch, q.name); err != nil {
			return err
		}
	}
	return nil
}

// findQueues fails with NOT_FOUND if one of the queues is missing.
func findQueues(ch *amqp.Channel, names ...string) error {
	for _, name := range names {
		if _, err := ch.QueueDeclarePassive(name, true, false, false, false, nil); err != nil {
			return fmt.Errorf("find queue %q: %w", name, err)
		}
	}
	return nil
}

// add appends what the other plans have and p lacks.
func (p *plan) add(others ...plan) {
	for _, other := range others {
		p.exchanges = union(p.exchanges, other.exchanges)
		p.queues = union(p.queues, other.queues)
		p.bindings = union(p.bindings, other.bindings)
	}
}

func union[T any](have, more []T) []T {
	for _, item := range more {
		if !slices.ContainsFunc(have, func(other T) bool { return reflect.DeepEqual(item, other) }) {
			have = append(have, item)
		}
	}
	return have
}
