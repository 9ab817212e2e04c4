package transporttest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
)

// retries checks when, where and in what state a failed message comes again.
type retries struct{}

func retrying(delays ...time.Duration) router.RouteOption {
	return router.Use(middleware.Retry(middleware.Delays(delays...)))
}

func (retries) ARetryGoesOnlyToTheGroupThatFailed(t *scene) {
	a := t.serve("a", placed, succeed)
	b := t.serve("b", placed, failTimes(2, 20*time.Millisecond))
	c := t.serve("c", placed, failTimes(2, 20*time.Millisecond))
	t.publish(placed, order())

	assert.Equal(t, []int{1}, attempts(a.take(1)))
	assert.Equal(t, []int{1, 2, 3}, attempts(b.take(3)))
	assert.Equal(t, []int{1, 2, 3}, attempts(c.take(3)))
	t.expectNoCalls(a, b, c)
}

func (retries) EveryAttemptSeesTheSameMessageWithNoInfoInItsMetadata(t *scene) {
	bills := t.serve(billing, t.patternFor("order.created", "order.*"), failTimes(2, 20*time.Millisecond))
	msg := order()
	t.publish("order.created", msg)

	for _, got := range bills.take(3) {
		t.expectSame(msg, got.msg)
		assert.Equal(t, "order.created", got.Topic)
		assert.Equal(t, billing, got.Group)
	}
}

func (retries) WhatAHandlerChangesInPlaceReachesNoOneElse(t *scene) {
	t.declare("email", placed)
	bills := t.serve(billing, placed, func(_ context.Context, msg *bus.Message) error {
		deface(msg)
		return errDeclined
	}, retrying(0, 20*time.Millisecond))
	want := order()
	sent := clone(want)
	t.publish(placed, sent)

	for _, got := range bills.take(3) {
		t.expectSame(want, got.msg)
	}
	t.expectSame(want, t.awaitLetters(billing, 1)[0].Message)
	t.expectSame(want, t.serve("email", placed, succeed).next().msg)
	t.expectSame(want, sent)
}

func (retries) ARetryIsNeverEarly(t *scene) {
	delays := []time.Duration{time.Millisecond, 14 * time.Millisecond, 100 * time.Millisecond, 234567 * time.Microsecond}
	bills := t.serve(billing, placed, fail, retrying(delays...))
	t.publish(placed, order())

	calls := bills.take(len(delays) + 1)
	for i, delay := range delays {
		failed, retried := calls[i], calls[i+1]
		t.expectNotEarly(failed.at, delay, retried.Due)
		t.expectNotEarly(retried.Due, 0, retried.at)
	}
}

func (retries) ARetryNeverWaitsBehindALongerDelay(t *scene) {
	short := order()
	bills := t.serve(billing, placed, func(ctx context.Context, msg *bus.Message) error {
		if msg.UUID == short.UUID {
			return failTimes(1, 100*time.Millisecond)(ctx, msg)
		}
		return bus.RetryAfter(errDeclined, never)
	}, router.Concurrency(1))
	t.publish(placed, order())
	bills.next()
	t.publish(placed, short)

	assert.Equal(t, []string{short.UUID, short.UUID}, callIDs(bills.take(2)))
	t.expectNoCalls(bills)
}

func (retries) ARetryCanWaitAYear(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, order())
	delivery := t.next(consumer)
	delivery.Retry(year, delivery.Info())
	require.NoError(t, consumer.Close(t.ctx))

	t.expectNoDelivery(t.consume(billing, placed))
	assert.Empty(t, t.list(billing))
	t.expectNoneParked()
}

func (retries) ARetryCanHaveNoDelay(t *scene) {
	bills := t.serve(billing, placed, failTimes(3, 0))
	t.publish(placed, order())

	assert.Equal(t, []int{1, 2, 3, 4}, attempts(bills.take(4)))
	t.expectNoCalls(bills)
}

func (retries) ManyRetriesAtOnceEachComeOnce(t *scene) {
	bills := t.serve(billing, placed, failTimes(1, 50*time.Millisecond))
	msgs := orders(200)
	t.publish(placed, msgs...)

	byAttempt := map[int][]string{}
	for _, c := range bills.take(2 * len(msgs)) {
		byAttempt[c.Attempt] = append(byAttempt[c.Attempt], c.msg.UUID)
	}
	assert.ElementsMatch(t, ids(msgs), byAttempt[1])
	assert.ElementsMatch(t, ids(msgs), byAttempt[2])
	t.expectNoCalls(bills)
}

func (retries) ASnoozeSpendsNoAttempt(t *scene) {
	const delay = 30 * time.Millisecond
	var snoozes atomic.Int32
	bills := t.serve(billing, placed, func(context.Context, *bus.Message) error {
		if snoozes.Add(1) <= 3 {
			return bus.Snooze(delay)
		}
		return nil
	}, retrying(never))
	t.publish(placed, order())

	calls := bills.take(4)
	assert.Equal(t, []int{1, 1, 1, 1}, attempts(calls))
	for i, c := range calls[1:] {
		assert.Empty(t, c.History)
		t.expectNotEarly(calls[i].at, delay, c.at)
	}
}

func (retries) TheHistoryKeepsTheFirstFailureAndTheLatest(t *scene) {
	const last = bus.MaxHistory + 3
	t.serve(billing, placed, func(ctx context.Context, _ *bus.Message) error {
		return fmt.Errorf("failure %d:\n\t\"naïve\" <\x00\xff>", bus.InfoFrom(ctx).Attempt)
	}, retrying(slices.Repeat([]time.Duration{0}, last-1)...))
	t.publish(placed, order())

	letter := t.awaitLetters(billing, 1)[0]
	assert.Equal(t, last, letter.Attempts)
	want := []int{1}
	for attempt := last - bus.MaxHistory + 2; attempt <= last; attempt++ {
		want = append(want, attempt)
	}
	assert.Equal(t, want, failedAttempts(letter.History))
	for _, failure := range letter.History {
		assert.Equal(t, fmt.Sprintf("failure %d:\n\t\"naïve\" <\uFFFD\uFFFD>", failure.Attempt), failure.Error)
	}
}
