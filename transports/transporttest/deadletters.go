package transporttest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// manyLetters is meant to be more than a transport would read in one batch.
const manyLetters = 300

// deadLetters checks what becomes a dead letter, and the listing of them.
type deadLetters struct{}

func (deadLetters) AFailureOrPanicWithoutRetriesIsOneCallAndOneLetter(t *scene) {
	bills := t.serve(billing, placed, func(ctx context.Context, _ *bus.Message) error {
		switch bus.InfoFrom(ctx).Topic {
		case "order.failing":
			return errDeclined
		case "order.panicking":
			panic("out of ink")
		}
		return nil
	}, router.Concurrency(1), router.Also("order.failing"), router.Also("order.panicking"))
	sent := []string{"order.failing", "order.panicking", placed}
	for _, topic := range sent {
		t.publish(topic, order())
	}

	assert.ElementsMatch(t, sent, topics(bills.take(len(sent))))
	causes := each(t.awaitLetters(billing, 2), func(letter bus.DeadLetter) string { return letter.Error })
	assert.ElementsMatch(t, []string{"card declined", "panic: out of ink"}, causes)
	t.expectNoCalls(bills)
}

func (deadLetters) ALetterCarriesItsTopicAttemptsTimesAndHistory(t *scene) {
	const delay = 20 * time.Millisecond
	t.serve(billing, t.patternFor(placed, "order.*"), fail, retrying(delay, delay))
	msg, sent := order(), time.Now()
	t.publish(placed, msg)

	letter := t.awaitLetters(billing, 1)[0]
	t.expectSame(msg, letter.Message)
	assert.Equal(t, placed, letter.Topic)
	assert.Equal(t, billing, letter.Group)
	assert.Equal(t, 3, letter.Attempts)
	assert.Equal(t, errDeclined.Error(), letter.Error)
	assert.Equal(t, []int{1, 2, 3}, failedAttempts(letter.History))
	t.expectNotEarly(sent, 0, letter.FirstFailedAt)
	t.expectNotEarly(letter.FirstFailedAt, 2*(delay-tick), letter.DeadAt)
	t.expectNotEarly(letter.DeadAt, 0, time.Now())
}

func (deadLetters) LettersSurviveARestartAndBelongToOneGroup(t *scene) {
	t.declare("email", "user.joined")
	msgs := orders(3)
	t.bury(placed, errDeclined, msgs...)
	t.restart()

	assert.ElementsMatch(t, ids(msgs), letterIDs(t.list(billing)))
	assert.Empty(t, t.list("email"))
	t.expectNoneParked()
	t.expectNoDelivery(t.consume(billing, placed))
}

func (deadLetters) ChangingAListedLetterChangesNothingStored(t *scene) {
	msg := order()
	t.bury(placed, errDeclined, msg)
	listed := t.awaitLetters(billing, 1)[0]
	deface(listed.Message)
	clear(listed.History)

	again := t.awaitLetters(billing, 1)[0]
	t.expectSame(msg, again.Message)
	assert.Equal(t, errDeclined.Error(), again.Error)
}

func (deadLetters) AListingIsOldestFirstAndPassesAllItsFilters(t *scene) {
	msgs := orders(3)
	t.bury(placed, errDeclined, msgs[0])
	time.Sleep(2 * tick)
	between := time.Now()
	time.Sleep(2 * tick)
	t.bury("refund.issued", errDeclined, msgs[1])
	t.bury(placed, errors.New("bank timed out"), msgs[2])

	a, b, c := msgs[0].UUID, msgs[1].UUID, msgs[2].UUID
	assert.Equal(t, []string{a, b, c}, letterIDs(t.list(billing)))
	assert.Equal(t, []string{b, c}, letterIDs(t.list(billing, bus.ByID(c, b))))
	assert.Equal(t, []string{a, c}, letterIDs(t.list(billing, bus.ByTopic("order.*"))))
	assert.Equal(t, []string{a, b}, letterIDs(t.list(billing, bus.ByError("declined"))))
	assert.Equal(t, []string{a}, letterIDs(t.list(billing, bus.DeadBefore(between))))
	assert.Equal(t, []string{c}, letterIDs(t.list(billing, bus.DeadSince(between), bus.ByTopic(placed))))
}

func (deadLetters) FinishedListingsKeepTheOrder(t *scene) {
	msgs := orders(manyLetters)
	t.bury(placed, errDeclined, msgs...)
	first := letterIDs(t.list(billing))
	require.ElementsMatch(t, ids(msgs), first)

	assert.Len(t, t.list(billing, bus.ByID(first[7])), 1)
	assert.Equal(t, first, letterIDs(t.list(billing)))
	assert.Equal(t, first, letterIDs(t.peer().list(billing)))
}

func (deadLetters) ListingOftenWearsNoLetterOut(t *scene) {
	msg := order()
	t.bury(placed, errDeclined, msg)

	// More often than RabbitMQ's default delivery limit, which is 20.
	for range 25 {
		letters := t.list(billing)
		require.Len(t, letters, 1)
		t.expectSame(msg, letters[0].Message)
		require.Equal(t, 1, letters[0].Attempts)
	}
}

func (deadLetters) AnInterruptedListingLosesNone(t *scene) {
	msgs := orders(manyLetters)
	t.bury(placed, errDeclined, msgs...)

	for _, err := range t.client.DeadLetters(t.ctx, billing) {
		require.NoError(t, err)
		break
	}
	assert.ElementsMatch(t, ids(msgs), letterIDs(t.list(billing)), "after a break")

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	if some, err := collect(ctx, t.client, billing, cancelAt(10, cancel)); len(some) < len(msgs) {
		assert.ErrorIs(t, err, context.Canceled, "a listing that was cut short must say so")
	}
	assert.ElementsMatch(t, ids(msgs), letterIDs(t.list(billing)), "after its context ended")
}

// cancelAt returns a filter that chooses every letter and calls cancel at the nth.
func cancelAt(n int, cancel context.CancelFunc) bus.Filter {
	return func(bus.DeadLetter) bool {
		if n--; n == 0 {
			cancel()
		}
		return true
	}
}

func (deadLetters) AGroupThatWasNeverDeclaredIsAnError(t *scene) {
	// Twice, because asking must not create the group.
	for range 2 {
		t.expectLetterOperationsToFail("nobody", bus.ErrUnknownGroup)
	}
}

func (t *scene) expectLetterOperationsToFail(group string, want error) {
	t.Helper()
	_, err := collect(t.ctx, t.client, group)
	assert.ErrorIs(t, err, want, "DeadLetters")
	_, err = t.client.Replay(t.ctx, group, bus.All())
	assert.ErrorIs(t, err, want, "Replay")
	_, err = t.client.DeleteDeadLetters(t.ctx, group, bus.All())
	assert.ErrorIs(t, err, want, "DeleteDeadLetters")
}

func (deadLetters) ALetterThatOnlyAnotherProgramCouldSendCanBeAdded(t *scene) {
	t.declare(billing, placed)
	foreign := &bus.Message{UUID: strings.Repeat("i", bus.MaxIDBytes+1), Payload: []byte("kept"), Metadata: map[string]string{
		"\xfe": "a key that is not text", "large": strings.Repeat("v", bus.MaxMetadataBytes+1),
	}}
	require.NoError(t, t.client.AddDeadLetters(t.ctx, billing, bus.NewDeadLetter(foreign, bus.Info{Topic: placed, Attempt: 1})))
	t.expectSame(foreign, t.awaitLetters(billing, 1)[0].Message)
}

func (deadLetters) AddedLettersAreListedAndReplayedLikeOthers(t *scene) {
	t.bury(placed, errDeclined, orders(3)...)
	letters := t.awaitLetters(billing, 3)
	t.declare("email", "other")
	require.ErrorIs(t, t.client.AddDeadLetters(t.ctx, "unknown", letters...), bus.ErrUnknownGroup)
	require.ErrorIs(t, t.client.AddDeadLetters(t.ctx, "email", letters[0], bus.DeadLetter{}), bus.ErrInvalid)
	require.NoError(t, t.client.AddDeadLetters(t.ctx, "email", letters...))

	for i, added := range t.awaitLetters("email", 3) {
		t.expectSame(letters[i].Message, added.Message)
		want := letters[i]
		want.Group, want.Message, want.Native = "email", added.Message, added.Native
		assert.Equal(t, want, added)
	}
	_, err := t.client.Replay(t.ctx, "email", bus.All())
	require.NoError(t, err)
	assert.Equal(t, placed, t.next(t.consume("email", "other")).Info().Topic)
}
