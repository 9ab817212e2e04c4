package transporttest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// routing checks which groups get a message.
type routing struct{}

func (routing) StarIsOneWordAndHashIsAnyNumber(t *scene) {
	t.expectWildcardsToRoute(t.publish)
}

func (routing) ScheduledMessagesMatchTheSamePatterns(t *scene) {
	delays := []time.Duration{0, 120 * time.Millisecond}
	t.expectWildcardsToRoute(func(topic string, msgs ...*bus.Message) {
		t.publishAfter(delays[0], topic, msgs...)
		slices.Reverse(delays)
	})
}

func (t *scene) expectWildcardsToRoute(publish func(topic string, msgs ...*bus.Message)) {
	t.needs(Wildcards)
	all := []string{"order", "order.placed", "order.eu.placed", "placed", "orders.placed"}
	want := map[string][]string{
		"order.placed":   {"order.placed"},
		"order.*":        {"order.placed"},
		"*":              {"order", "placed"},
		"order.#":        {"order", "order.placed", "order.eu.placed"},
		"#.placed":       {"order.placed", "order.eu.placed", "orders.placed", "placed"},
		"order.#.placed": {"order.placed", "order.eu.placed"},
		"#":              all,
	}
	// Bare consumers, since a router would hide a message that came by mistake.
	consumers := map[string]bus.Consumer{}
	for i, pattern := range slices.Sorted(maps.Keys(want)) {
		consumers[pattern] = t.consume(string(rune('a'+i)), pattern)
	}
	for _, topic := range all {
		publish(topic, order())
	}

	for pattern, consumer := range consumers {
		var got []string
		for range want[pattern] {
			got = append(got, t.next(consumer).Info().Topic)
		}
		assert.ElementsMatch(t, want[pattern], got, "pattern %s", pattern)
		t.expectNoDelivery(consumer)
	}
}

func (routing) EveryMatchingGroupGetsEachMessageOnce(t *scene) {
	bills, emails := t.serve(billing, t.patternFor(placed, "order.*"), succeed), t.serve("email", placed, succeed)
	msgs := orders(200)
	t.publish(placed, msgs...)

	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
	assert.ElementsMatch(t, ids(msgs), callIDs(emails.take(len(msgs))))
	t.expectNoCalls(bills, emails)
}

func (routing) AMessageMatchingTwoPatternsOfAGroupComesOnce(t *scene) {
	t.needs(Wildcards)
	bills := t.serve(billing, "order.*", succeed, router.Also("*.placed"))
	t.publish(placed, order())
	t.publishAfter(20*time.Millisecond, placed, order())
	t.publish("bet.placed", order())

	assert.ElementsMatch(t, []string{placed, placed, "bet.placed"}, topics(bills.take(3)))
	t.expectNoCalls(bills)
}

func (routing) TheInstancesOfAGroupCompete(t *scene) {
	bothBusy := make(chan struct{})
	work := func(context.Context, *bus.Message) error {
		select {
		case <-bothBusy:
		case <-t.ctx.Done():
		}
		return nil
	}
	one := t.serve(billing, placed, work, router.Concurrency(1))
	other := t.peer().serve(billing, placed, work, router.Concurrency(1))

	sent := orders(100)
	t.publish(placed, sent...)
	t.until("both instances to get a message", func() bool { return len(one.calls) > 0 && len(other.calls) > 0 })
	close(bothBusy)
	t.until("all to be handled", func() bool { return len(one.calls)+len(other.calls) >= len(sent) })

	handled := slices.Concat(one.take(len(one.calls)), other.take(len(other.calls)))
	assert.ElementsMatch(t, ids(sent), callIDs(handled))
	t.expectNoCalls(one, other)
}

func (routing) AGroupCollectsMessagesBeforeItsFirstConsumer(t *scene) {
	t.declare(billing, placed)
	msg := order()
	t.peer().publish(placed, msg)

	t.expectSame(msg, t.serve(billing, placed, succeed).next().msg)
}

func (routing) AGroupOutlivesItsConsumers(t *scene) {
	assert.NoError(t, t.consume(billing, placed).Close(t.ctx))
	t.restart()
	msg := order()
	t.publish(placed, msg)

	t.expectSame(msg, t.serve(billing, placed, succeed).next().msg)
}

func (routing) DeclaringAgainAddsPatternsAndRemovesNone(t *scene) {
	t.declare(billing, placed)
	t.publish(placed, order())
	refunds := t.patternFor("refund.issued", "refund.*")
	t.peer().declare(billing, refunds)
	t.publish(placed, order())
	t.publish("refund.issued", order())

	bills := t.serve(billing, placed, succeed, router.Also(refunds))
	assert.ElementsMatch(t, []string{placed, placed, "refund.issued"}, topics(bills.take(3)))
}

func (routing) ANewGroupGetsOnlyLaterMessages(t *scene) {
	t.declare(billing, placed)
	t.publish(placed, order())
	emails := t.peer().serve("email", placed, succeed)
	later := order()
	t.publish(placed, later)

	t.expectSame(later, emails.next().msg)
	t.expectNoCalls(emails)
}
