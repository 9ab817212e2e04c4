package transporttest

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// administration checks what operators use. It is optional, unlike the rest.
type administration struct{}

// as skips the test if the transport does not offer an interface.
func as[T any](t *scene) T {
	t.Helper()
	offered, ok := t.client.(T)
	if !ok {
		t.Skipf("the transport is not a %T", (*T)(nil))
	}
	return offered
}

func (administration) StatusCountsWhatIsReadyDelayedDeadAndParked(t *scene) {
	inspector := as[bus.Inspector](t)
	t.bury(placed, errDeclined, orders(2)...)
	t.publish(placed, orders(3)...)
	t.publishAfter(1000*time.Second, placed, orders(4)...)
	t.publishAfter(0, "nobody", order())
	t.consume("email", "other")

	want := []bus.GroupStatus{
		{Name: billing, Patterns: []string{placed}, Ready: 3, Dead: 2},
		{Name: "email", Patterns: []string{"other"}, Consumers: 1},
	}
	t.until("the status to settle", func() bool {
		status, err := inspector.Status(t.ctx)
		require.NoError(t, err)
		delayed := 0
		for _, place := range status.Delayed {
			delayed += place.Count
		}
		return assert.ObjectsAreEqual(want, status.Groups) && delayed == 4 && status.Parked == 1
	})
	_, err := inspector.Status(t.ctx, "unknown")
	require.ErrorIs(t, err, bus.ErrUnknownGroup)
}

func (administration) OnlyAnEmptyGroupOrItsPatternCanBeRetired(t *scene) {
	admin := as[bus.Admin](t)
	t.bury(placed, errDeclined, order())
	t.declare(billing, "refund.*")
	t.awaitLetters(billing, 1)
	require.ErrorIs(t, admin.Retire(t.ctx, billing), bus.ErrInUse)
	require.ErrorIs(t, admin.Retire(t.ctx, billing, "never.bound"), bus.ErrInvalid)

	require.NoError(t, admin.Retire(t.ctx, billing, "refund.*"))
	require.ErrorIs(t, admin.Publish(t.ctx, "refund.made", order()), bus.ErrUnroutable)
	_, err := admin.Replay(t.ctx, billing, bus.All())
	require.NoError(t, err)
	t.until("the replayed message to count", func() bool {
		status, err := admin.Status(t.ctx, billing)
		require.NoError(t, err)
		return status.Groups[0].Ready == 1
	})
	require.ErrorIs(t, admin.Retire(t.ctx, billing), bus.ErrInUse)

	consumer := t.consume(billing, placed)
	t.next(consumer).Ack()
	require.NoError(t, consumer.Close(t.ctx))
	t.until("the group to be retired", func() bool { return admin.Retire(t.ctx, billing) == nil })
	require.ErrorIs(t, admin.Publish(t.ctx, placed, order()), bus.ErrUnroutable)
	require.ErrorIs(t, admin.Retire(t.ctx, billing), bus.ErrUnknownGroup)
}

func (administration) WatchingTakesNothingAndHidesNoUnroutableMessage(t *scene) {
	admin, bills := as[bus.Admin](t.peer()), t.serve(billing, placed, succeed)
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	started, seen, ended := make(chan bool), make(chan *bus.Message, 10), make(chan error, 1)
	go func() {
		ended <- admin.Watch(ctx, bus.Watch{Pattern: "order.#", Started: func() { close(started) }, Each: func(topic string, msg *bus.Message) {
			if topic == placed {
				seen <- msg
			}
		}})
	}()
	select {
	case <-started:
	case err := <-ended:
		t.Fatalf("the watch did not start: %v", err)
	}

	require.ErrorIs(t, t.client.Publish(t.ctx, "order.lost", order()), bus.ErrUnroutable)
	msg := order()
	t.publish(placed, msg)
	t.expectSame(msg, await(t, "the watcher", seen))
	t.expectSame(msg, bills.next().msg)
	stop()
	require.NoError(t, await(t, "the watch to end", ended))
}

func (administration) AHealthyServerHasNoFindingsToFix(t *scene) {
	admin := as[bus.Admin](t)
	t.declare(billing, placed)
	t.publishAfter(silence, placed, order())
	findings, err := admin.Diagnose(t.ctx)
	require.NoError(t, err)
	require.NotEmpty(t, findings)
	assert.Empty(t, slices.DeleteFunc(findings, func(f bus.Finding) bool { return f.Severity == bus.Healthy }))
}
