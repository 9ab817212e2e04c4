package transporttest

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// deployments checks what happens when one version of a service gives way to the next.
type deployments struct{}

func (deployments) TheCountAndHistoryGoOnAfterARestart(t *scene) {
	const delay = 200 * time.Millisecond
	running, shutDown := context.WithCancel(t.ctx)
	defer shutDown()
	old, r := t.spyOn(func(ctx context.Context, _ *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt == 2 {
			shutDown()
		}
		return errDeclined
	}), t.newRouter()
	r.Handle(billing, placed, old.handle, retrying(0, delay), router.Concurrency(1))
	stop := t.start(running, r)
	msg := order()
	t.publish(placed, msg)
	failed := old.take(2)[1]
	stop()
	t.restart()

	got := t.serve(billing, placed, succeed).next()
	t.expectSame(msg, got.msg)
	t.expectNotEarly(failed.at, delay, got.at)
	assert.Equal(t, 3, got.Attempt)
	require.Equal(t, []int{1, 2}, failedAttempts(got.History))
	assert.Equal(t, errDeclined.Error(), got.History[0].Error)
}

func (deployments) AHandlerWithinTheGracePublishesAndIsAcknowledged(t *scene) {
	emails := t.serve("email", "invoice.sent", succeed)
	running, shutDown := context.WithCancel(t.ctx)
	defer shutDown()
	invoice, r := order(), t.newRouter(router.Grace(patience))
	r.Handle(billing, placed, func(ctx context.Context, _ *bus.Message) error {
		shutDown()
		time.Sleep(100 * time.Millisecond)
		assert.NoError(t, ctx.Err(), "the handler's context")
		return t.client.Publish(ctx, "invoice.sent", invoice)
	})
	stop := t.start(running, r)
	t.publish(placed, order())

	t.expectSame(invoice, emails.next().msg)
	stop()
	t.expectNoDelivery(t.consume(billing, placed))
	assert.Empty(t, t.list(billing))
}

func (deployments) AHandlerPastTheGraceSpendsNotEvenItsLastAttempt(t *scene) {
	old, r := t.spyOn(func(ctx context.Context, _ *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt == 1 {
			return errDeclined
		}
		<-ctx.Done()
		return ctx.Err()
	}), t.newRouter(router.Grace(50*time.Millisecond))
	r.Handle(billing, placed, old.handle, retrying(0))
	stop := t.start(t.ctx, r)
	t.publish(placed, order())
	old.take(2)
	stop()
	t.restart()

	require.Empty(t, t.list(billing))
	got := t.serve(billing, placed, succeed).next()
	assert.Equal(t, 2, got.Attempt)
	assert.Equal(t, []int{1}, failedAttempts(got.History))
}

func (deployments) ATopicOutsideTheNewPatternIsNeverHandledAndEndsAsADeadLetter(t *scene) {
	t.needs(Wildcards)
	const grace = 300 * time.Millisecond
	t.declare(billing, "refund.*")
	stray := order()
	t.publish("refund.issued", stray)

	bills, r, started := t.spyOn(succeed), t.newRouter(router.StrayGrace(grace)), time.Now()
	r.Handle(billing, "order.*", bills.handle)
	t.start(t.ctx, r)
	t.publish(placed, order())

	assert.Equal(t, placed, bills.next().Topic)
	letter := t.awaitLetters(billing, 1)[0]
	t.expectSame(stray, letter.Message)
	assert.Contains(t, letter.Error, "outside the group's patterns")
	assert.Equal(t, 1, letter.Attempts)
	t.expectNotEarly(started, grace-tick, letter.DeadAt)
	t.expectNoCalls(bills)
}

func (deployments) AVersionThatStillWantsTheTopicGetsIt(t *scene) {
	refunds, sales := t.patternFor("refund.issued", "refund.*"), t.patternFor(placed, "order.*")
	t.declare(billing, refunds, sales)
	stray := order()
	t.publish("refund.issued", stray)
	t.publish(placed, order())

	// With one worker, the stray message has been turned away by the time the
	// message behind it is handled.
	narrow, r := t.spyOn(succeed), t.newRouter(router.StrayGrace(patience/2))
	r.Handle(billing, sales, narrow.handle, router.Concurrency(1))
	stop := t.start(t.ctx, r)
	assert.Equal(t, placed, narrow.next().Topic)
	stop()

	got := t.peer().serve(billing, refunds, succeed).next()
	t.expectSame(stray, got.msg)
	assert.Equal(t, 1, got.Attempt)
	assert.Empty(t, got.History)
	assert.Zero(t, got.StraySince)
}
