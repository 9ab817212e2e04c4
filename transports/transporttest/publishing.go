package transporttest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// publishing checks what Publish stores and what it reports.
type publishing struct{}

func (publishing) AMessageArrivesAsItWasSent(t *scene) {
	bills := t.serve(billing, t.patternFor(placed, "order.*"), succeed)
	msg := order()
	t.publish(placed, msg)

	got := bills.next()
	t.expectSame(msg, got.msg)
	assert.Equal(t, placed, got.Topic)
	assert.Equal(t, billing, got.Group)
	assert.Equal(t, 1, got.Attempt)
	assert.Zero(t, got.Due)
	assert.Zero(t, got.StraySince)
	assert.Empty(t, got.History)
}

func (publishing) AMessageNeedsOnlyAnID(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, &bus.Message{UUID: "bare"})

	got := t.next(consumer).Message()
	assert.Equal(t, "bare", got.UUID)
	assert.Empty(t, got.Payload)
	assert.Empty(t, got.Metadata)
	assert.NotNil(t, got.Metadata, "a handler must be able to set metadata")
}

func (publishing) MessagesWithOneIDAreNotMerged(t *scene) {
	bills := t.serve(billing, placed, succeed)
	msg := order()
	t.publish(placed, msg, msg)
	t.publish(placed, msg)

	assert.Equal(t, []string{msg.UUID, msg.UUID, msg.UUID}, callIDs(bills.take(3)))
}

func (publishing) ThePublisherKeepsItsMessageAndMayReuseIt(t *scene) {
	t.declare(billing, placed)
	want := order()
	now, later := clone(want), clone(want)
	t.publish(placed, now)
	t.publishAfter(20*time.Millisecond, placed, later)
	for _, msg := range []*bus.Message{now, later} {
		t.expectSame(want, msg)
		deface(msg)
	}

	for _, got := range t.serve(billing, placed, succeed).take(2) {
		t.expectSame(want, got.msg)
	}
}

func (publishing) AConfirmedMessageSurvivesARestart(t *scene) {
	t.declare(billing, placed)
	msgs := orders(50)
	t.publish(placed, msgs...)
	t.restart()

	assert.ElementsMatch(t, ids(msgs), callIDs(t.serve(billing, placed, succeed).take(len(msgs))))
}

func (publishing) PublishingNothingSucceeds(t *scene) {
	assert.NoError(t, t.client.Publish(t.ctx, placed))
	assert.NoError(t, t.client.PublishAfter(t.ctx, time.Second, placed))
}

func (publishing) AnEndedContextFailsTheCall(t *scene) {
	t.declare(billing, placed)

	assert.ErrorIs(t, t.client.Publish(t.ended(), placed, order()), context.Canceled)
	assert.ErrorIs(t, t.client.PublishAfter(t.ended(), time.Second, placed, order()), context.Canceled)
	t.publish(placed, order())
}

func (publishing) AMessageThatNoGroupTakesIsRefusedAndNotKept(t *scene) {
	t.needs(Unroutable)
	require.ErrorIs(t, t.client.Publish(t.ctx, placed, order()), bus.ErrUnroutable)

	bills := t.serve(billing, placed, succeed)
	later := order()
	t.publish(placed, later)
	t.expectSame(later, bills.next().msg)
	t.expectNoCalls(bills)
	t.expectNoneParked()
}

func (publishing) TheErrorGivesThePositionsThatFailed(t *scene) {
	t.needs(Unroutable)
	var failure *bus.PublishError
	require.ErrorAs(t, t.client.Publish(t.ctx, placed, orders(3)...), &failure)

	assert.Equal(t, placed, failure.Topic)
	assert.Equal(t, 3, failure.Total)
	assert.Equal(t, []int{0, 1, 2}, slices.Sorted(maps.Keys(failure.Failed)))
	for _, cause := range failure.Failed {
		assert.ErrorIs(t, cause, bus.ErrUnroutable)
	}
}

func (publishing) ConcurrentCallsEachGetTheirOwnResult(t *scene) {
	t.needs(Unroutable)
	bills := t.serve(billing, placed, succeed)
	msgs := orders(100)
	var publishers sync.WaitGroup
	for _, msg := range msgs {
		// The same ID on both topics, so that a result cannot be matched by ID alone.
		publishers.Go(func() { assert.NoError(t, t.client.Publish(t.ctx, placed, msg)) })
		publishers.Go(func() { assert.ErrorIs(t, t.client.Publish(t.ctx, "nobody.listens", msg), bus.ErrUnroutable) })
	}
	publishers.Wait()

	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
	t.expectNoCalls(bills)
}
