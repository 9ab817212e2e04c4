package transporttest

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// ordering checks groups that keep each key's messages in order.
type ordering struct{}

var orderedBilling = bus.Group{Name: billing, Patterns: []string{placed}, Ordered: true}

// keyed returns a message for each key, with its position as its payload.
func keyed(keys ...string) []*bus.Message {
	msgs := make([]*bus.Message, len(keys))
	for i, key := range keys {
		msgs[i] = bus.NewMessage([]byte(strconv.Itoa(i)))
		bus.SetKey(msgs[i], key)
	}
	return msgs
}

func (t *scene) consumeInOrder() bus.Consumer {
	t.Helper()
	consumer, err := t.client.Consume(t.ctx, orderedBilling, bus.ConsumeOptions{Concurrency: 64})
	require.NoError(t, err)
	t.closeAtEnd(consumer.Close)
	return consumer
}

func (ordering) KeysRunInParallelAndMessagesWithoutOneNeverWait(t *scene) {
	t.needs(Ordering)
	consumer, msgs := t.consumeInOrder(), keyed("a", "a", "b", "", "")
	t.publish(placed, msgs...)

	held := map[string]bus.Delivery{}
	for range 4 {
		d := t.next(consumer)
		held[string(d.Message().Payload)] = d
	}
	require.NotContains(t, held, "1")
	t.expectNoDelivery(consumer)

	held["0"].Ack()
	t.expectSame(msgs[1], t.next(consumer).Message())
}

func (ordering) AFailingMessageHoldsBackOnlyItsKeyUntilItIsADeadLetter(t *scene) {
	t.needs(Ordering)
	consumer, msgs := t.consumeInOrder(), keyed("a", "a", "b")
	t.publish(placed, msgs[:2]...)
	first := t.next(consumer)
	deface(first.Message())
	next, failed := first.Info().WithFailure(errDeclined), time.Now()
	next.Attempt, next.Due = 2, failed.Add(silence)
	first.Retry(silence, next)
	t.publish(placed, msgs[2])

	held := map[string]bus.Delivery{}
	for range 2 {
		d := t.next(consumer)
		if held[bus.KeyOf(d.Message())] = d; bus.KeyOf(d.Message()) == "a" {
			t.expectNotEarly(failed, silence, time.Now())
		}
	}
	t.expectSame(msgs[0], held["a"].Message())
	assert.Equal(t, 2, held["a"].Info().Attempt)
	t.expectNoDelivery(consumer)

	held["a"].DeadLetter(held["a"].Info().WithFailure(errDeclined))
	t.expectSame(msgs[1], t.next(consumer).Message())
	letter := t.awaitLetters(billing, 1)[0]
	assert.Equal(t, 2, letter.Attempts)
	t.expectSame(msgs[0], letter.Message)
}

func (ordering) AReleasedMessageKeepsItsPlace(t *scene) {
	t.needs(Ordering)
	consumer, msgs := t.consumeInOrder(), keyed("a", "a")
	t.publish(placed, msgs...)
	t.next(consumer).Release()
	t.expectSame(msgs[0], t.next(consumer).Message())
	require.NoError(t, consumer.Close(t.ctx))

	consumer = t.consumeInOrder()
	t.expectSame(msgs[0], t.next(consumer).Message())
	t.expectNoDelivery(consumer)
}

func (ordering) TheOrderHoldsAcrossInstancesRetriesAndHandovers(t *scene) {
	t.needs(Ordering)
	const keys, each = 10, 150 // more than one window in all
	var mu sync.Mutex
	busy, handled, total := map[string]bool{}, map[string][]int{}, 0
	progress := make(chan int, keys*each)
	handler := func(ctx context.Context, msg *bus.Message) error {
		key := bus.KeyOf(msg)
		position, _ := strconv.Atoi(string(msg.Payload))
		mu.Lock()
		assert.False(t, busy[key], "two messages of key %s at once", key)
		busy[key] = true
		mu.Unlock()
		time.Sleep(time.Millisecond)

		mu.Lock()
		defer mu.Unlock()
		if busy[key] = false; position%97 == 0 && bus.InfoFrom(ctx).Attempt == 1 {
			return bus.RetryAfter(errDeclined, 20*time.Millisecond)
		}
		handled[key], total = append(handled[key], position), total+1
		select {
		case progress <- total:
		default:
		}
		return nil
	}
	instance := func() (stop func()) {
		peer := t.peer()
		r := peer.newRouter()
		r.Handle(billing, placed, handler, router.Ordered())
		return peer.start(t.ctx, r)
	}

	var names []string
	want := map[string][]int{}
	for i := range keys * each {
		key := strconv.Itoa(i % keys)
		names, want[key] = append(names, key), append(want[key], i)
	}
	stops := []func(){instance(), instance(), instance()}
	t.publish(placed, keyed(names...)...)
	for i, stop := range stops {
		for await(t, "the handlers", progress) < []int{100, 300, keys * each}[i] { //nolint:revive // The condition does the work.
		}
		stop()
	}
	assert.Equal(t, want, handled)
}

func (ordering) PullingKeepsTheOrder(t *scene) {
	t.needs(OrderedPulling)
	require.NoError(t, t.client.Declare(t.ctx, orderedBilling))
	msgs := keyed("a", "a", "a")
	t.publish(placed, msgs...)
	bills, r := t.spyOn(succeed), t.newRouter()
	r.Handle(billing, placed, bills.handle, router.Ordered())

	t.until("all to be pulled", func() bool {
		_, err := r.PullAll(t.ctx)
		require.NoError(t, err)
		return len(bills.calls) >= len(msgs)
	})
	assert.Equal(t, ids(msgs), callIDs(bills.take(len(msgs))))
}

func (ordering) OrderingCannotBeTurnedOnOrOff(t *scene) {
	t.needs(Ordering)
	t.declare("plain", placed)
	require.ErrorIs(t, t.client.Declare(t.ctx, bus.Group{Name: "plain", Patterns: []string{placed}, Ordered: true}), bus.ErrOrderingChanged)
	require.NoError(t, t.client.Declare(t.ctx, orderedBilling))
	require.ErrorIs(t, t.client.Declare(t.ctx, bus.Group{Name: billing, Patterns: []string{placed}}), bus.ErrOrderingChanged)
}
