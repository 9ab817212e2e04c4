package transporttest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// replays checks the replaying and deleting of dead letters.
type replays struct{}

func (t *scene) replay(group string, filter bus.Filter) int {
	t.Helper()
	n, err := t.client.Replay(t.ctx, group, filter)
	require.NoError(t, err)
	return n
}

func (t *scene) delete(group string, filter bus.Filter) int {
	t.Helper()
	n, err := t.client.DeleteDeadLetters(t.ctx, group, filter)
	require.NoError(t, err)
	return n
}

func (replays) AReplayGoesToItsGroupAloneAtAttemptOne(t *scene) {
	var mended atomic.Bool
	emails := t.serve("email", placed, succeed)
	bills := t.serve(billing, t.patternFor(placed, "order.*"), func(context.Context, *bus.Message) error {
		if mended.Load() {
			return nil
		}
		return errDeclined
	}, retrying(0))
	msg := order()
	t.publish(placed, msg)
	emails.next()
	bills.take(2)
	t.awaitLetters(billing, 1)
	mended.Store(true)

	assert.Equal(t, 1, t.peer().replay(billing, bus.All()))
	got := bills.next()
	t.expectSame(msg, got.msg)
	assert.Equal(t, placed, got.Topic)
	assert.Equal(t, 1, got.Attempt)
	assert.Empty(t, got.History)
	assert.Zero(t, got.Due)
	t.expectNoCalls(emails, bills)
	assert.Empty(t, t.list(billing))
}

func (replays) ALongRunOfLettersGoesWithoutItsNeighbours(t *scene) {
	t.bury(placed, errDeclined, orders(120)...)
	all := letterIDs(t.list(billing))
	require.Len(t, all, 120)

	assert.Equal(t, 30, t.delete(billing, bus.ByID(all[60:90]...)), "from the middle")
	assert.Equal(t, 30, t.delete(billing, bus.ByID(all[:30]...)), "from the front")
	assert.Equal(t, 20, t.delete(billing, bus.ByID(slices.Concat(all[30:40], all[50:60])...)), "round a gap")
	assert.Equal(t, slices.Concat(all[40:50], all[90:]), letterIDs(t.list(billing)))
}

func (replays) OnlyTheChosenLettersGoAndTheRestKeepTheirOrder(t *scene) {
	t.bury(placed, errDeclined, orders(6)...)
	all := letterIDs(t.list(billing))
	require.Len(t, all, 6)
	bills := t.serve(billing, placed, succeed)

	assert.Zero(t, t.replay(billing, bus.ByID("no such ID")))
	assert.Equal(t, 2, t.replay(billing, bus.ByID(all[1], all[4])))
	assert.Equal(t, 1, t.delete(billing, bus.ByID(all[2])))

	assert.Equal(t, []string{all[0], all[3], all[5]}, letterIDs(t.list(billing)))
	assert.ElementsMatch(t, []string{all[1], all[4]}, callIDs(bills.take(2)))
	t.expectNoCalls(bills)
}

func (replays) TheFilterSeesEachLetterOnceInOrder(t *scene) {
	t.bury(placed, errDeclined, orders(manyLetters)...)
	all := letterIDs(t.list(billing))

	var seen []string
	n := t.delete(billing, func(letter bus.DeadLetter) bool {
		seen = append(seen, letter.Message.UUID)
		return len(seen) > 100
	})
	assert.Equal(t, all, seen)
	assert.Equal(t, manyLetters-100, n)
	t.restart()
	assert.Equal(t, all[:100], letterIDs(t.list(billing)))
}

func (replays) ANilFilterIsRefused(t *scene) {
	t.bury(placed, errDeclined, order())

	_, err := t.client.Replay(t.ctx, billing, nil)
	assert.ErrorIs(t, err, bus.ErrNoFilter)
	_, err = t.client.DeleteDeadLetters(t.ctx, billing, nil)
	assert.ErrorIs(t, err, bus.ErrNoFilter)
	assert.Len(t, t.list(billing), 1)
}

func (replays) AReplayDoesNotLoopOverItsOwnFailures(t *scene) {
	msgs := orders(10)
	t.bury(placed, errDeclined, msgs...)
	bills := t.serve(billing, placed, fail)

	slowly := func(bus.DeadLetter) bool {
		time.Sleep(20 * time.Millisecond) // for the letters already sent to fail again
		return true
	}
	assert.Equal(t, len(msgs), t.replay(billing, slowly))
	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
	assert.ElementsMatch(t, ids(msgs), letterIDs(t.awaitLetters(billing, len(msgs))))
	t.expectNoCalls(bills)
}

func (replays) AnInterruptedReplayLosesNone(t *scene) {
	msgs := orders(manyLetters)
	t.bury(placed, errDeclined, msgs...)

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	if n, err := t.client.Replay(ctx, billing, cancelAt(manyLetters/2, cancel)); n < len(msgs) {
		assert.ErrorIs(t, err, context.Canceled, "a replay that was cut short must say so")
	}
	t.expectHandledOrDead(msgs)
}

func (replays) LettersCanBeReplayedAndDeletedFromInsideASmallListing(t *scene) {
	t.bury(placed, errDeclined, orders(4)...)

	var replayed, deleted []string
	for letter, err := range t.client.DeadLetters(t.ctx, billing) {
		require.NoError(t, err)
		if id := letter.Message.UUID; len(replayed) == len(deleted) {
			assert.Equal(t, 1, t.replay(billing, bus.ByID(id)))
			replayed = append(replayed, id)
		} else {
			assert.Equal(t, 1, t.delete(billing, bus.ByID(id)))
			deleted = append(deleted, id)
		}
	}

	assert.Empty(t, t.list(billing))
	bills := t.serve(billing, placed, succeed)
	assert.ElementsMatch(t, replayed, callIDs(bills.take(2)))
	t.expectNoCalls(bills)
}

func (replays) AListingNeverMissesLettersThatAnotherOperationHolds(t *scene) {
	peer := t.peer()
	t.overlap(func() (int, error) {
		letters, err := collect(t.ctx, peer.client, billing)
		return len(letters), err
	})
}

func (replays) AReplayNeverMissesLettersThatAnotherOperationHolds(t *scene) {
	peer := t.peer()
	t.overlap(func() (int, error) { return peer.client.Replay(t.ctx, billing, bus.All()) })
}

func (replays) ADeleteNeverMissesLettersThatItsOwnClientHolds(t *scene) {
	t.overlap(func() (int, error) { return t.client.DeleteDeadLetters(t.ctx, billing, bus.All()) })
}

// overlap runs an operation while another, which chooses no letter, is stalled
// in its filter. The operation may go ahead, wait, or say that it is busy.
func (t *scene) overlap(operation func() (found int, err error)) {
	t.Helper()
	const letters = 5
	t.bury(placed, errDeclined, orders(letters)...)

	var second sync.WaitGroup
	stall := sync.OnceFunc(func() {
		second.Go(func() {
			if found, err := operation(); !errors.Is(err, bus.ErrBusy) {
				assert.NoError(t, err)
				assert.Equal(t, letters, found)
			}
		})
		time.Sleep(2 * silence)
	})
	n, err := t.client.Replay(t.ctx, billing, func(bus.DeadLetter) bool {
		stall()
		return false
	})
	second.Wait()
	assert.NoError(t, err)
	assert.Zero(t, n)
}

func (replays) OverlappingReplaysSendEachLetterOnce(t *scene) {
	msgs := orders(50)
	t.bury(placed, errDeclined, msgs...)

	var total atomic.Int64
	var replayers sync.WaitGroup
	for _, client := range slices.Repeat([]bus.Transport{t.client, t.peer().client}, 2) {
		replayers.Go(func() {
			n, err := client.Replay(t.ctx, billing, bus.All())
			if !errors.Is(err, bus.ErrBusy) {
				assert.NoError(t, err)
			}
			total.Add(int64(n))
		})
	}
	replayers.Wait()

	require.Equal(t, int64(len(msgs)), total.Load())
	assert.Empty(t, t.list(billing))
	bills := t.serve(billing, placed, succeed)
	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
	t.expectNoCalls(bills)
}
