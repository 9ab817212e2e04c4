package rabbitmq

import (
	"cmp"
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// Retire implements [bus.Admin]. It deletes only queues that Reprise made. Retries that
// still wait for a retired group are parked, and a service that still has a retired
// pattern binds it again.
func (t *Transport) Retire(ctx context.Context, group string, patterns ...string) error {
	if err := t.retire(ctx, group, patterns); err != nil {
		return fmt.Errorf("rabbitmq: retire: %w", err)
	}
	return nil
}

func (t *Transport) retire(ctx context.Context, group string, patterns []string) error {
	l := t.layout
	status, _, err := t.status(ctx, []string{group})
	if err != nil {
		return err
	}
	if err := status.Groups[0].CheckRetire(patterns); err != nil {
		return err
	}
	work, retries := l.queue(group), l.queue(group)+".retry"
	_, foreign, err := t.count(ctx, retries)
	if err != nil {
		return err
	}
	home := work
	if foreign {
		home = retries
	}
	t.topology.drop(group)
	if len(patterns) > 0 {
		return t.consuming.withChannel(ctx, func(ch *amqp.Channel) error {
			for _, b := range l.topicBindings(patterns, work, home) {
				if err := ch.QueueUnbind(b.queue, b.key, b.from, nil); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return t.deleteQueues(ctx, group, home)
}

// deleteQueues takes the lock, since held dead letters are in no count. It looks once more
// before it deletes, because a quorum queue cannot be deleted "if empty".
func (t *Transport) deleteQueues(ctx context.Context, group, home string) error {
	l := t.layout
	s, err := t.startScan(ctx, group)
	if err != nil {
		return err
	}
	return t.tasks.Await(ctx, func() error {
		defer s.ch.Close() // which hands back whatever Get found
		if _, found, err := s.ch.Get(l.deadQueue(group), false); err != nil || found {
			return cmp.Or(err, fmt.Errorf("group %q is %w: it has dead letters", group, bus.ErrInUse))
		}
		if q, _, err := t.count(ctx, home); err != nil || q.Messages+q.Consumers > 0 {
			return cmp.Or(err, fmt.Errorf("group %q is %w: it has messages or consumers", group, bus.ErrInUse))
		}
		for _, name := range []string{home, l.deadQueue(group), l.trialsQueue(group), l.lockPlan(group).queues[0].name} {
			if _, err := s.ch.QueueDelete(name, false, false, false); err != nil {
				return fmt.Errorf("delete queue %q: %w", name, err)
			}
		}
		return nil
	})
}
