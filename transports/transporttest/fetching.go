package transporttest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// fetching checks the ways to consume besides a lasting group with messages pushed to it.
type fetching struct{}

func (fetching) PullTakesUpToNAndPullAllTakesTheRest(t *scene) {
	t.needs(Pulling)
	t.declare(billing, placed)
	msgs := orders(50)
	t.publish(placed, msgs...)
	bills, r := t.spyOn(succeed), t.newRouter()
	r.Handle(billing, placed, bills.handle)

	n, err := r.Pull(t.ctx, 20)
	require.NoError(t, err)
	assert.Equal(t, 20, n)
	assert.ElementsMatch(t, ids(msgs[:20]), callIDs(bills.take(20)))
	t.expectNoCalls(bills)

	n, err = r.PullAll(t.ctx)
	require.NoError(t, err)
	assert.Equal(t, 30, n)
	assert.ElementsMatch(t, ids(msgs[20:]), callIDs(bills.take(30)))
}

func (fetching) PullingDoesNotWaitForARetry(t *scene) {
	t.needs(Pulling)
	t.declare(billing, placed)
	t.publish(placed, order())
	r := t.newRouter()
	r.Handle(billing, placed, failTimes(1, never))
	for _, want := range []int{1, 0} {
		n, err := r.PullAll(t.ctx)
		require.NoError(t, err)
		assert.Equal(t, want, n)
	}
}

func (fetching) EachInstanceOfATemporaryGroupGetsItsOwnCopyAndRetries(t *scene) {
	t.needs(TemporaryGroups)
	failing := t.serve("cache", placed, failTimes(1, silence), router.Temporary())
	var healthy *spy
	if t.config.Durable {
		healthy = t.peer().serve("cache", placed, succeed, router.Temporary())
	}
	t.publish(placed, order())

	assert.Equal(t, 2, failing.take(2)[1].Attempt)
	if healthy != nil {
		assert.Equal(t, 1, healthy.next().Attempt)
		t.expectNoCalls(healthy)
	}
}

func (fetching) ATemporaryGroupEndsWithItsTransportButKeepsItsDeadLetters(t *scene) {
	t.needs(TemporaryGroups)
	r := t.newRouter()
	r.Handle("cache", placed, fail, router.Temporary())
	stop := t.start(t.ctx, r)
	t.publish(placed, order())
	t.awaitLetters("cache", 1)
	stop()

	if t.restart(); t.config.Durable {
		require.ErrorIs(t, t.client.Publish(t.ctx, placed, order()), bus.ErrUnroutable)
	}
	assert.Len(t, t.list("cache"), 1)
}

func (fetching) APausedRouteLeavesItsMessagesToOtherInstances(t *scene) {
	paused, r := t.spyOn(succeed), t.newRouter()
	r.Handle(billing, placed, paused.handle)
	require.NoError(t, r.Pause(billing))
	t.start(t.ctx, r)
	msgs := orders(50)
	t.publish(placed, msgs...)

	other := t.peer().consume(billing, placed)
	for range msgs {
		assert.Equal(t, 1, t.next(other).Info().Attempt)
	}
	t.expectNoCalls(paused)

	require.NoError(t, other.Close(t.ctx))
	require.NoError(t, r.Resume(billing))
	assert.ElementsMatch(t, ids(msgs), callIDs(paused.take(len(msgs))))
}
