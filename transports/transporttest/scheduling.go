package transporttest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

const year = 366 * 24 * time.Hour

// scheduling checks PublishAfter, and the parking of what it cannot deliver.
type scheduling struct{}

func (scheduling) AScheduledMessageReachesEveryGroupAndIsNeverEarly(t *scene) {
	const delay = 123 * time.Millisecond
	bills, emails := t.serve(billing, t.patternFor(placed, "order.*"), succeed), t.serve("email", t.patternFor(placed, "#"), succeed)
	msg, sent := order(), time.Now()
	t.publishAfter(delay, placed, msg)

	for _, got := range []call{bills.next(), emails.next()} {
		t.expectSame(msg, got.msg)
		assert.Equal(t, placed, got.Topic)
		assert.Equal(t, 1, got.Attempt)
		assert.Empty(t, got.History)
		t.expectNotEarly(sent, delay, got.at)
		if t.has(DueTimes) {
			t.expectNotEarly(sent, delay, got.Due)
			t.expectNotEarly(got.Due, 0, got.at)
		} else {
			assert.Zero(t, got.Due)
		}
	}
	t.expectNoCalls(bills, emails)
	t.expectNoneParked()
}

func (scheduling) ADelayOfZeroOrLessIsDueAtOnce(t *scene) {
	bills := t.serve(billing, placed, succeed)
	msgs := orders(2)
	t.publishAfter(0, placed, msgs[0])
	t.publishAfter(-never, placed, msgs[1])

	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(2)))
}

func (scheduling) AShortDelayNeverWaitsBehindAYear(t *scene) {
	bills := t.serve(billing, placed, succeed)
	soon := order()
	t.publishAfter(year, placed, order())
	t.publishAfter(50*time.Millisecond, placed, soon)

	t.expectSame(soon, bills.next().msg)
	t.expectNoCalls(bills)
}

func (scheduling) AScheduledMessageSurvivesARestart(t *scene) {
	const delay = 300 * time.Millisecond
	t.declare(billing, placed)
	msg, sent := order(), time.Now()
	t.publishAfter(delay, placed, msg)
	t.restart()

	got := t.serve(billing, placed, succeed).next()
	t.expectSame(msg, got.msg)
	t.expectNotEarly(sent, delay, got.at)
}

func (scheduling) ItGoesToTheGroupsThatMatchWhenItFallsDue(t *scene) {
	t.declare(billing, placed)
	// The group has to appear within the delay. If a busy machine was too slow for
	// that, the round proves nothing, and the next one allows longer.
	for delay := 400 * time.Millisecond; ; delay *= 2 {
		topic := "reminder." + delay.String()
		msg, sent := order(), time.Now()
		t.publishAfter(delay, topic, msg)
		t.declare(billing, topic)
		if time.Since(sent) < delay-tick {
			consumer := t.consume(billing, topic)
			t.until("the message", func() bool { return t.next(consumer).Message().UUID == msg.UUID })
			t.expectNoneParked(bus.ByID(msg.UUID))
			return
		}
	}
}

func (scheduling) ItIsParkedIfNoGroupMatches(t *scene) {
	t.needs(Unroutable)
	t.declare("email", "user.*")
	msgs := orders(2)
	t.publishAfter(0, placed, msgs[0])
	t.awaitLetters(bus.Parked, 1)
	t.publishAfter(30*time.Millisecond, placed, msgs[1])

	for i, letter := range t.awaitLetters(bus.Parked, 2) {
		t.expectSame(msgs[i], letter.Message)
		assert.Equal(t, placed, letter.Topic)
		assert.Empty(t, letter.Group)
		assert.NotEmpty(t, letter.Error)
	}
	assert.Empty(t, t.list("email"))
}

func (scheduling) ReplayRoutesAParkedMessageAfresh(t *scene) {
	t.needs(Unroutable)
	msg := order()
	t.publishAfter(20*time.Millisecond, placed, msg)
	t.awaitLetters(bus.Parked, 1)
	bills, emails := t.serve(billing, placed, succeed), t.serve("email", "order.*", succeed)

	assert.Equal(t, 1, t.replay(bus.Parked, bus.All()))
	for _, got := range []call{bills.next(), emails.next()} {
		t.expectSame(msg, got.msg)
		assert.Equal(t, 1, got.Attempt)
		assert.Empty(t, got.History)
	}
	t.expectNoneParked()
}

func (scheduling) AParkedMessageWithStillNowhereToGoStaysParked(t *scene) {
	t.needs(Unroutable)
	unwanted, wanted := order(), order()
	t.publishAfter(20*time.Millisecond, "nobody.listens", unwanted)
	t.publishAfter(20*time.Millisecond, placed, wanted)
	t.awaitLetters(bus.Parked, 2)
	bills := t.serve(billing, placed, succeed)

	n, err := t.client.Replay(t.ctx, bus.Parked, bus.All())
	require.ErrorIs(t, err, bus.ErrUnroutable)
	assert.Equal(t, 1, n)
	t.expectSame(wanted, bills.next().msg)
	assert.Equal(t, []string{unwanted.UUID}, letterIDs(t.list(bus.Parked)))

	assert.Equal(t, 1, t.delete(bus.Parked, bus.All()))
	t.expectNoneParked()
}
