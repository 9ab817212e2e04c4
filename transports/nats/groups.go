package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
)

// A consumer's metadata holds what its name and filters only approximate.
const (
	metaGroup    = "reprise.group"
	metaPatterns = "reprise.patterns" // joined by spaces
)

const (
	// temporaryLife is how long an instance's own consumer outlasts its last request.
	temporaryLife = 5 * time.Minute
	// orderedWindow is how many messages an ordered group has out at once.
	orderedWindow = 1024
	priorityGroup = "ordered"
)

// groupOf reads a group back from its consumer. The name is empty for one that is not ours.
func groupOf(config jetstream.ConsumerConfig) bus.Group {
	return bus.Group{
		Name: config.Metadata[metaGroup], Patterns: strings.Fields(config.Metadata[metaPatterns]),
		Ordered: len(config.PriorityGroups) > 0, Temporary: config.InactiveThreshold > 0,
	}
}

func (t *Transport) consumerName(g bus.Group) string {
	if g.Temporary {
		return token(g.Name) + "~~" + t.instance
	}
	return token(g.Name)
}

// consumerConfig has no limit on pending acks, since each instance bounds its own.
// Retries are not among them: they wait in another stream.
func (t *Transport) consumerConfig(g bus.Group) jetstream.ConsumerConfig {
	name := t.consumerName(g)
	config := jetstream.ConsumerConfig{
		Durable: name, DeliverPolicy: jetstream.DeliverNewPolicy, AckWait: t.config.Lease, MaxAckPending: -1, MaxWaiting: 4096,
	}
	if g.Temporary {
		config.InactiveThreshold = temporaryLife
	}
	if g.Ordered {
		config.PriorityGroups, config.PriorityPolicy, config.PinnedTTL = []string{priorityGroup}, jetstream.PriorityPolicyPinned, t.config.Lease
		config.MaxAckPending = orderedWindow
	}
	return t.withPatterns(config, g.Name, g.Patterns)
}

// withPatterns also takes replays, which come under the group's own name.
func (t *Transport) withPatterns(config jetstream.ConsumerConfig, group string, patterns []string) jetstream.ConsumerConfig {
	patterns = slices.Compact(slices.Sorted(slices.Values(patterns)))
	config.Metadata = map[string]string{metaGroup: group, metaPatterns: strings.Join(patterns, " ")}
	config.FilterSubjects = append(t.layout.filters(patterns), slices.Compact([]string{t.layout.to(config.Durable), t.layout.to(token(group))})...)
	return config
}

// Declare implements [bus.Transport].
func (t *Transport) Declare(ctx context.Context, group bus.Group) error {
	return t.call(ctx, func(ctx context.Context) error {
		_, err := t.declare(ctx, group)
		return err
	})
}

func (t *Transport) declare(ctx context.Context, g bus.Group) (consumer jetstream.Consumer, err error) {
	if err := g.Check(); err != nil {
		return nil, err
	}
	if g.Temporary {
		t.mu.Lock()
		t.temporary[t.consumerName(g)] = true
		t.mu.Unlock()
	}
	err = t.persist(ctx, func(ctx context.Context) (err error) {
		for consumer = nil; consumer == nil && err == nil; {
			consumer, err = t.converge(ctx, g)
		}
		if err != nil || t.conn.ConnectedClusterName() == "" {
			return err
		}
		return t.checkListed(ctx, t.consumerName(g))
	})
	if err != nil {
		return nil, t.explain(fmt.Errorf("group %q: %w", g.Name, err))
	}
	return consumer, nil
}

// checkListed fails until the node that lists a cluster's consumers knows of a new one.
// A publisher would find its topics unroutable meanwhile.
func (t *Transport) checkListed(ctx context.Context, consumer string) error {
	stream, err := t.js.Stream(ctx, t.layout.mainStream())
	if err != nil {
		return err
	}
	names, listed := stream.ConsumerNames(ctx), false
	for name := range names.Name() {
		listed = listed || name == consumer
	}
	if !listed {
		return cmp.Or(names.Err(), errBehind)
	}
	return nil
}

// converge returns the consumer if it has the group's patterns, and otherwise takes
// a step towards that. The server cannot compare and swap, so a change is read back.
func (t *Transport) converge(ctx context.Context, g bus.Group) (jetstream.Consumer, error) {
	stream := t.layout.mainStream()
	consumer, err := t.js.Consumer(ctx, stream, t.consumerName(g))
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, t.createStreams(ctx)
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		if _, err = t.js.CreateConsumer(ctx, stream, t.consumerConfig(g)); errors.Is(err, jetstream.ErrConsumerExists) {
			return nil, nil
		}
		return nil, err
	case err != nil:
		return nil, err
	}
	config := consumer.CachedInfo().Config
	have := groupOf(config)
	switch {
	case have.Name != g.Name:
		return nil, fmt.Errorf("the consumer %s on stream %s is not this group's", config.Durable, stream)
	case have.Ordered != g.Ordered:
		return nil, bus.ErrOrderingChanged
	case slices.ContainsFunc(g.Patterns, func(pattern string) bool { return !slices.Contains(have.Patterns, pattern) }):
		_, err := t.js.UpdateConsumer(ctx, stream, t.withPatterns(config, g.Name, slices.Concat(have.Patterns, g.Patterns)))
		return nil, err
	}
	return consumer, nil
}

// deleteTemporary deletes this instance's own consumers. They expire if it cannot.
func (t *Transport) deleteTemporary(ctx context.Context) {
	t.mu.Lock()
	names := slices.Collect(maps.Keys(t.temporary))
	t.mu.Unlock()
	for _, name := range names {
		_ = t.js.DeleteConsumer(ctx, t.layout.mainStream(), name)
	}
}
