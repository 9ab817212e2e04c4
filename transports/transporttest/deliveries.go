package transporttest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

// deliveries checks consumers and the four verbs.
type deliveries struct{}

func (deliveries) AckRemovesTheMessage(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, order())
	t.next(consumer).Ack()
	require.NoError(t, consumer.Close(t.ctx))
	t.restart()

	t.expectNoDelivery(t.consume(billing, placed))
	assert.Empty(t, t.list(billing))
}

func (deliveries) AckRemovesNoOtherMessage(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, orders(10)...)
	var unsettled []string
	for i := range 10 {
		if delivery := t.next(consumer); i%3 == 1 {
			unsettled = append(unsettled, delivery.Message().UUID)
		} else {
			delivery.Ack()
		}
	}
	require.NoError(t, consumer.Close(t.ctx))

	bills := t.serve(billing, placed, succeed)
	assert.ElementsMatch(t, unsettled, callIDs(bills.take(len(unsettled))))
	t.expectNoCalls(bills)
}

func (deliveries) AHeldMessageGoesToNoOneElse(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, order())
	held := t.next(consumer)

	assert.Same(t, held.Message(), held.Message())
	t.expectNoDelivery(consumer)
	t.expectNoDelivery(t.peer().consume(billing, placed))
}

func (deliveries) ReleaseGivesTheMessageBackUnchanged(t *scene) {
	consumer := t.consume(billing, placed)
	msg := order()
	t.publish(placed, msg)

	// More often than RabbitMQ's default delivery limit, which is 20.
	for range 25 {
		delivery := t.next(consumer)
		t.expectSame(msg, delivery.Message())
		require.Equal(t, 1, delivery.Info().Attempt)
		require.Empty(t, delivery.Info().History)
		deface(delivery.Message())
		delivery.Release()
	}
}

func (deliveries) RetryCarriesTheInfoItWasGiven(t *scene) {
	consumer := t.consume(billing, placed)
	t.publish(placed, order())
	delivery := t.next(consumer)
	want := delivery.Info().WithFailure(errDeclined)
	want.Attempt, want.Due, want.StraySince = 7, time.Now().Add(30*time.Millisecond), time.Now().Add(-time.Minute)
	delivery.Retry(30*time.Millisecond, want)

	got := t.next(consumer).Info()
	assert.Equal(t, placed, got.Topic)
	assert.Equal(t, billing, got.Group)
	assert.Equal(t, 7, got.Attempt)
	assert.WithinDuration(t, want.Due, got.Due, tick)
	assert.WithinDuration(t, want.StraySince, got.StraySince, tick)
	require.Equal(t, []int{1}, failedAttempts(got.History))
	assert.Equal(t, errDeclined.Error(), got.History[0].Error)
	assert.WithinDuration(t, want.History[0].At, got.History[0].At, tick)
}

func (deliveries) CloseReleasesWhatIsUnsettledOrFetchedAhead(t *scene) {
	consumer := t.consume(billing, placed)
	msgs := orders(20)
	t.publish(placed, msgs...)
	deface(t.next(consumer).Message())
	require.NoError(t, consumer.Close(t.ctx))

	calls := t.serve(billing, placed, succeed).take(len(msgs))
	assert.ElementsMatch(t, ids(msgs), callIDs(calls))
	for _, c := range calls {
		assert.Equal(t, 1, c.Attempt)
	}
}

func (deliveries) VerbsAfterCloseDoNothing(t *scene) {
	consumer := t.consume(billing, placed)
	msgs := orders(4)
	t.publish(placed, msgs...)
	a, b, c, d := t.next(consumer), t.next(consumer), t.next(consumer), t.next(consumer)
	require.NoError(t, consumer.Close(t.ctx))
	a.Ack()
	b.Retry(0, b.Info())
	c.DeadLetter(c.Info().WithFailure(errDeclined))
	d.Release()

	bills := t.serve(billing, placed, succeed)
	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
	t.expectNoCalls(bills)
	assert.Empty(t, t.list(billing))
}

// A Close that cannot wait catches the verbs half done, as a crash would.
func (deliveries) NoMessageIsLostBetweenAnOriginalAndItsSuccessor(t *scene) {
	consumer := t.consume(billing, placed)
	msgs := orders(40)
	t.publish(placed, msgs...)
	held := each(msgs, func(*bus.Message) bus.Delivery { return t.next(consumer) })
	for i, delivery := range held {
		if info := delivery.Info().WithFailure(errDeclined); i%2 == 0 {
			delivery.Retry(20*time.Millisecond, info)
		} else {
			delivery.DeadLetter(info)
		}
	}
	_ = consumer.Close(t.ended()) // It may well report that it was cut short.

	t.peer().expectHandledOrDead(msgs)
}

// expectHandledOrDead waits until each message has been delivered to billing or
// is among its dead letters. After a fault it may be both.
func (t *scene) expectHandledOrDead(msgs []*bus.Message) {
	t.Helper()
	bills := t.serve(billing, placed, succeed)
	found := map[string]bool{}
	t.until("every message to be handled or dead", func() bool {
		for _, id := range append(callIDs(bills.take(len(bills.calls))), letterIDs(t.list(billing))...) {
			found[id] = true
		}
		return len(found) >= len(msgs)
	})
	for _, id := range ids(msgs) {
		assert.Contains(t, found, id)
	}
}

func (deliveries) NextFailsWhenItsContextEndsAndLosesNothing(t *scene) {
	consumer := t.consume(billing, placed)
	t.expectNoDelivery(consumer)
	msg := order()
	t.publish(placed, msg)

	t.expectSame(msg, t.next(consumer).Message())
}

func (deliveries) CloseEndsEveryWaitingNext(t *scene) {
	consumer := t.consume(billing, placed)
	waiting := []<-chan error{t.waitInNext(consumer), t.waitInNext(consumer), t.waitInNext(consumer)}
	time.Sleep(silence)
	require.NoError(t, consumer.Close(t.ctx))

	for _, result := range append(waiting, t.waitInNext(consumer)) {
		assert.ErrorIs(t, await(t, "Next to return", result), bus.ErrClosed)
	}
	assert.NoError(t, consumer.Close(t.ctx), "a second Close")
}

func (t *scene) waitInNext(consumer bus.Consumer) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := consumer.Next(t.ctx)
		result <- err
	}()
	return result
}

func (deliveries) ExactlyAsManyHandlersRunAsTheConcurrencyAllows(t *scene) {
	barrier := make(chan struct{})
	bills := t.serve(billing, placed, func(context.Context, *bus.Message) error {
		select {
		case <-barrier:
		case <-t.ctx.Done():
		}
		return nil
	}, router.Concurrency(8))
	t.publish(placed, orders(30)...)

	bills.take(8)
	t.expectNoCalls(bills)
	close(barrier)
	bills.take(22)
}

func (deliveries) ASlowHandlerHoldsUpNoOtherMessage(t *scene) {
	var started atomic.Bool
	bills := t.serve(billing, placed, func(context.Context, *bus.Message) error {
		if !started.Swap(true) {
			<-t.ctx.Done()
		}
		return nil
	}, router.Concurrency(2))
	msgs := orders(1000) // more than a transport would fetch ahead for two workers
	t.publish(placed, msgs...)

	assert.ElementsMatch(t, ids(msgs), callIDs(bills.take(len(msgs))))
}
