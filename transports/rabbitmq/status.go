package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/census"
)

var _ bus.Admin = (*Transport)(nil)

// An inventory is what a namespace has on the broker.
type inventory struct {
	groups   census.Groups       // with their patterns, but no counts
	queues   map[string][]string // by group: those that its messages wait in
	tiers    []tier
	bindings []listedBinding
	unlisted error // why the management API did not help
}

// takeInventory covers the named groups, or all that it can find.
func (t *Transport) takeInventory(ctx context.Context, names []string) (inv inventory, err error) {
	l := t.layout
	inv = inventory{groups: census.Groups{}, queues: map[string][]string{}}
	inv.bindings, inv.unlisted = t.listBindings(ctx)
	if inv.unlisted != nil {
		for _, name := range names {
			inv.groups.Of(name)
			inv.queues[name] = []string{l.queue(name), l.queue(name) + ".retry"}
		}
		inv.tiers, err = t.guessTiers(ctx)
	}
	ofQueue := map[string]string{}
	for _, b := range inv.bindings {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(b.Key, l.queue("")), ".dead"); ok && b.Source == l.direct {
			inv.groups.Of(name)
		}
		if i := slices.IndexFunc(allTiers(), func(each tier) bool { return b.Source == l.entry && l.tierQueue(each) == b.Destination }); i >= 0 {
			inv.tiers = append(inv.tiers, allTiers()[i])
		}
	}
	for _, b := range inv.bindings {
		if name := strings.TrimPrefix(b.Key, l.queue("")); b.Source == l.direct && inv.groups[name] != nil {
			ofQueue[b.Destination], inv.queues[name] = name, append(inv.queues[name], b.Destination)
		}
	}
	for _, b := range inv.bindings {
		if name, ok := ofQueue[b.Destination]; ok && b.Source == l.scheduled {
			inv.groups[name].Patterns = append(inv.groups[name].Patterns, patternOf(b.Key))
		}
	}
	for _, s := range t.topology.sources() { // Only a service knows the queues that are its own.
		if len(names) == 0 || slices.Contains(names, s.Name) {
			inv.groups.Of(s.Name).Patterns = append(inv.groups.Of(s.Name).Patterns, s.Patterns...)
			inv.queues[s.Name] = slices.Compact(slices.Sorted(slices.Values(append(inv.queues[s.Name], s.queues()...))))
		}
	}
	slices.SortFunc(inv.tiers, func(a, b tier) int { return cmp.Compare(a.ttl(), b.ttl()) })
	return inv, err
}

// guessTiers asks for each tier that the levels allow. The broker logs every miss, so
// the answer is kept for a minute.
func (t *Transport) guessTiers(ctx context.Context) ([]tier, error) {
	if guess := t.tierGuess.Load(); guess != nil && time.Since(guess.made) < time.Minute {
		return slices.Clone(guess.tiers), nil
	}
	var tiers []tier
	for _, each := range allTiers() {
		if each.digit == 1 {
			err := t.consuming.withChannel(ctx, plan{exchanges: []exchange{{t.layout.level(each.level), amqp.ExchangeDirect, nil}}}.findExchanges)
			if replyCode(err) == amqp.NotFound {
				break
			}
		}
		_, exists, err := t.count(ctx, t.layout.tierQueue(each))
		if err != nil {
			return nil, err
		}
		if exists {
			tiers = append(tiers, each)
		}
	}
	t.tierGuess.Store(&tierGuess{time.Now(), tiers})
	return slices.Clone(tiers), nil
}

type tierGuess struct {
	made  time.Time
	tiers []tier
}

// count returns a queue's ready messages and its consumers.
func (t *Transport) count(ctx context.Context, name string) (q amqp.Queue, exists bool, err error) {
	found := make(chan amqp.Queue, 1)
	err = t.consuming.withChannel(ctx, func(ch *amqp.Channel) error {
		q, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		if err == nil {
			found <- q
		}
		return err
	})
	switch {
	case replyCode(err) == amqp.NotFound:
		return q, false, nil
	case err != nil:
		return q, false, fmt.Errorf("count queue %q: %w", name, err)
	}
	return <-found, true, nil
}

// Status implements [bus.Inspector]. Without the management API it finds only the groups
// that are named, or that this transport has declared. Dead letters that an operation is
// holding are not counted.
func (t *Transport) Status(ctx context.Context, names ...string) (bus.Status, error) {
	status, _, err := t.status(ctx, names)
	if err != nil {
		return bus.Status{}, fmt.Errorf("rabbitmq: %w", err)
	}
	return status, nil
}

func (t *Transport) status(ctx context.Context, names []string) (status bus.Status, inv inventory, err error) {
	for _, name := range names {
		err = cmp.Or(err, bus.CheckGroup(name))
	}
	if err = cmp.Or(err, t.calls.Check(ctx)); err != nil {
		return status, inv, err
	}
	if inv, err = t.takeInventory(ctx, names); err != nil {
		return status, inv, err
	}
	if inv.unlisted != nil {
		status.Notes = []string{withoutManagement("groups must be named, and their patterns are unknown,", inv.unlisted)}
	}
	status.Groups, err = inv.groups.Named(names)
	count := func(name string) (q amqp.Queue, exists bool) {
		if err == nil {
			q, exists, err = t.count(ctx, name)
		}
		return q, exists
	}
	for i := range status.Groups {
		g := &status.Groups[i]
		dead, exists := count(t.layout.deadQueue(g.Name))
		if g.Dead = dead.Messages; !exists && err == nil && len(names) > 0 {
			err = fmt.Errorf("%w: %q", bus.ErrUnknownGroup, g.Name)
		}
		for _, name := range inv.queues[g.Name] {
			q, _ := count(name)
			g.Ready, g.Consumers = g.Ready+q.Messages, max(g.Consumers, q.Consumers)
		}
	}
	status.Delayed = []bus.Delayed{}
	for _, each := range inv.tiers {
		q, _ := count(t.layout.tierQueue(each))
		status.Delayed = append(status.Delayed, bus.Delayed{Name: t.layout.tierQueue(each), Tier: each.ttl(), Count: q.Messages})
	}
	parked, _ := count(t.layout.parked)
	status.Parked = parked.Messages
	return status, inv, err
}
