package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// Watch implements [bus.Admin], for Reprise's own exchange. Any queue counts as taking a
// message, so the watcher's binds only with keys that other queues have when it starts.
// Finding those takes the management API.
func (t *Transport) Watch(ctx context.Context, w bus.Watch) error {
	if err := cmp.Or(t.calls.Check(ctx), bus.CheckPattern(w.Pattern)); err != nil {
		return err
	}
	keys, err := t.watchKeys(ctx, w)
	if err != nil {
		return err
	}
	ch, err := t.consuming.channel(ctx)
	if err != nil {
		return err
	}
	defer t.tasks.Start(func() { _ = ch.Close() }) // The queue goes with its consumer.
	deliveries, err := tasks.Obtain(ctx, t.tasks, func() (<-chan amqp.Delivery, error) { return t.eavesdrop(ch, keys) }, nil)
	if err != nil {
		return fmt.Errorf("rabbitmq: watch: %w", err)
	}
	if w.Started != nil {
		w.Started()
	}
	for {
		select {
		case raw, ok := <-deliveries:
			if !ok {
				return fmt.Errorf("rabbitmq: watch: %w", amqp.ErrClosed)
			}
			if _ = raw.Ack(false); bus.Match(w.Pattern, raw.RoutingKey) { // A failure closes deliveries.
				msg, _ := (&received{Delivery: raw}).message(t.config.Marshaler) // One that it rejects is shown raw.
				w.Each(raw.RoutingKey, msg)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (t *Transport) watchKeys(ctx context.Context, w bus.Watch) (keys []string, err error) {
	if w.Force {
		return []string{w.Pattern}, nil
	}
	bindings, err := t.listBindings(ctx)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w: %s, or force it", errors.ErrUnsupported,
			withoutManagement("a watcher would hide from publishers that no group takes a message", err))
	}
	for _, b := range bindings {
		switch literal := bus.CheckTopic(b.Key) == nil; {
		case b.Source != t.layout.topics, literal && !bus.Match(w.Pattern, b.Key):
		case bus.CheckTopic(w.Pattern) != nil:
			keys = append(keys, b.Key)
		case bus.Match(b.Key, w.Pattern):
			keys = append(keys, w.Pattern)
		}
	}
	return keys, nil
}

// eavesdrop uses a queue that drops its oldest messages, so that it never holds up a publisher.
func (t *Transport) eavesdrop(ch *amqp.Channel, keys []string) (<-chan amqp.Delivery, error) {
	name := t.layout.namespace + ".watch." + bus.NewMessage(nil).UUID
	_, err := ch.QueueDeclare(name, false, true, true, false, amqp.Table{
		"x-queue-type": "classic", "x-overflow": "drop-head", "x-max-length": int64(10_000), "x-max-length-bytes": int64(64 << 20),
	})
	if err = cmp.Or(err, ch.Qos(256, 0, false)); err != nil {
		return nil, err
	}
	deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
	for _, key := range keys {
		err = cmp.Or(err, ch.QueueBind(name, key, t.layout.topics, false, nil))
	}
	return deliveries, err
}
