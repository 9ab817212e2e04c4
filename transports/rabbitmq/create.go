package rabbitmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// declare makes whatever is missing of the sources' own topology, and then of the plan.
func (tp *topology) declare(ctx context.Context, p plan, sources ...*source) error {
	for _, s := range sources {
		if len(s.builds) == 0 && s.ExistingQueue == "" {
			continue
		}
		if err := tp.link.withChannel(ctx, s.build); err != nil {
			return err
		}
	}
	if err := tp.create(ctx, p); err != nil {
		return err
	}
	return tp.link.withChannel(ctx, p.declare)
}

// create makes the plan's queues if one is missing, binds none, and returns once
// they would outlive the broker's process.
//
// The broker confirms a new quorum queue's messages up to a second before it writes
// down that the queue exists. Killed in between, it comes back without them. It does
// write its list before it looks another name up, so a scratch queue is made last.
func (tp *topology) create(ctx context.Context, p plan) error {
	if err := tp.link.withChannel(ctx, p.findQueues); replyCode(err) != amqp.NotFound {
		return err
	}
	scratch := queue{tp.layout.namespace + ".scratch." + strings.ToLower(rand.Text()[:12]), amqp.Table{
		"x-queue-type":                "quorum",
		"x-quorum-initial-group-size": 1, // It must not wait for a node that is down.
		"x-queue-leader-locator":      "client-local",
		"x-expires":                   time.Minute.Milliseconds(), // in case we die first
	}}
	unbound := plan{exchanges: p.exchanges, queues: append(slices.Clip(p.queues), scratch)}
	return tp.link.withChannel(ctx, func(ch *amqp.Channel) error {
		if err := unbound.declare(ch); err != nil {
			return err
		}
		if _, err := ch.QueueDelete(scratch.name, false, false, false); err != nil {
			return fmt.Errorf("delete queue %q: %w", scratch.name, err)
		}
		return nil
	})
}
