package rabbitmq_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// retrying runs billing on a schedule, failing every attempt before the given one.
func (s *site) retrying(tr bus.Transport, schedule middleware.Schedule, succeedAt int) (calls *spy, stop func()) {
	s.t.Helper()
	calls = &spy{}
	return calls, s.serve(tr, func(r *router.Router) {
		r.Use(middleware.Retry(schedule))
		r.Handle("billing", "order.*", calls.handler(failUntil(succeedAt)))
	})
}

func (s *site) deleteQueue(name string) {
	s.t.Helper()
	_, err := s.channel().QueueDelete(name, false, false, false)
	require.NoError(s.t, err)
}

func exists(rig.Queue) bool { return true }

func assertNoneEarly(t *testing.T, calls []call) {
	t.Helper()
	for _, call := range calls {
		assert.False(t, call.at.Before(call.Due.Add(-3*clockTick)), "%v early", call.Due.Sub(call.at))
	}
}

func TestAMessageCanPassThroughAChainOfTiersManyTimes(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		billing, _ := s.retrying(tr, middleware.Exponential(250*time.Millisecond, 1, 0, 5), 6)
		s.publish(tr, "order.placed", 1)
		billing.await(t, 6)
		s.awaitEmpty()
		assert.Len(t, billing.seen(), 6)
		assert.Len(t, s.tiers(), 2)
	})
}

func TestJitterSpreadsRetriesOverABoundedNumberOfTiers(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	billing, _ := s.retrying(tr, middleware.Delays(3*time.Second).Jitter(0.5), 2)
	const n = 1000
	s.publish(tr, "order.placed", n)

	calls := billing.await(t, 2*n)
	assertNoneEarly(t, calls)
	var waits []time.Duration
	for _, call := range calls {
		if call.Attempt == 2 {
			waits = append(waits, call.at.Sub(call.History[0].At))
		}
	}
	slices.Sort(waits)
	assert.GreaterOrEqual(t, waits[0], 1500*time.Millisecond-3*clockTick)
	assert.Greater(t, waits[n*9/10]-waits[n/10], 1500*time.Millisecond, "evenly spread they would span 2.4 s")
	assert.LessOrEqual(t, len(s.tiers()), 4+9+9)
}

func TestANewScheduleRunsBesideRetriesThatWaitOnTheOld(t *testing.T) {
	s := onMain(t)
	old := s.open(rabbitmq.Config{})
	_, stop := s.retrying(old, middleware.Delays(5*time.Second), 2)
	s.publish(old, "order.old", 1)
	s.awaitQueue("reprise.delay.v1.5000", func(q rig.Queue) bool { return q.Ready == 1 })
	stop()

	tr := s.open(rabbitmq.Config{})
	billing, _ := s.retrying(tr, middleware.Delays(7*time.Second), 2)
	s.publish(tr, "order.new", 1)
	calls := billing.await(t, 3)
	assertNoneEarly(t, calls)
	assert.Equal(t, "order.new", calls[2].Topic)
	s.awaitEmpty()
}

func TestAConflictInQueueArgumentsIsOneErrorAndDeletesNothing(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		_, err := s.channel().QueueDeclare("billing", true, false, false, false,
			amqp.Table{"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-delivery-limit": int32(5)})
		require.NoError(t, err)
		s.publishRaw("", "billing", amqp.Publishing{})

		r := router.New(s.open(rabbitmq.Config{}), router.Logger(quiet))
		r.Handle("billing", "order.*", alwaysFail)
		err = r.Run(t.Context())
		require.ErrorContains(t, err, `declare queue "billing"`)
		assert.Equal(t, 1, strings.Count(err.Error(), "x-delivery-limit"), "%v", err)
		s.awaitQueue("billing", func(q rig.Queue) bool { return q.Ready == 1 })
	})
}

func TestAMistypedExistingQueueLeavesNoQueueOfTheGroupBehind(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"billing": {ExistingQueue: "typo"}}})
	require.ErrorContains(t, tr.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"#"}}), "typo")
	s.awaitQueues(func(queues []rig.Queue) bool { return len(queues) == 1 && queues[0].Name == "reprise.parked" })
}

func TestWhatWaitsForADeletedQueueIsParkedAndDelaysNobody(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		const n, delay = 200, 8 * time.Second
		tr := s.open(rabbitmq.Config{})
		failed, stop := s.retrying(tr, middleware.Delays(delay), 2)
		s.publish(tr, "order.placed", n)
		failed.await(t, n)
		stop()
		require.NoError(t, tr.PublishAfter(t.Context(), delay, "order.reminder", numbered(n)...))
		s.deleteQueue("billing")

		var email spy
		s.serve(tr, func(r *router.Router) { r.Handle("email", "mail", email.handler(nil)) })
		require.NoError(t, tr.PublishAfter(t.Context(), delay, "mail", bus.NewMessage(nil)))
		arrival := email.await(t, 1)[0]
		assert.Less(t, arrival.at.Sub(arrival.Due), 10*time.Second)

		s.awaitLetters(tr, bus.Parked, 2*n)
		billing, _ := s.retrying(tr, middleware.Delays(), 1)
		replayed, err := tr.Replay(t.Context(), bus.Parked, bus.All())
		require.NoError(t, err)
		assert.Equal(t, 2*n, replayed)
		billing.await(t, 2*n)
		s.awaitEmpty()
	})
}

func TestADeletedTierOrExchangeIsDeclaredAgain(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		billing, _ := s.retrying(tr, middleware.Delays(twoTiers), 2)
		handled := 0
		retryOne := func() {
			s.publish(tr, "order.placed", 1)
			handled += 2
			assertNoneEarly(t, billing.await(t, handled))
			s.awaitEmpty()
		}
		retryOne()

		// A sender notices these by itself.
		s.deleteQueue("reprise.delay.v1.100")
		retryOne()
		for _, exchange := range []string{"reprise", "reprise.delay.v1"} {
			require.NoError(t, s.channel().ExchangeDelete(exchange, false, false))
			retryOne()
		}

		// Nobody is told about these, and they are mended in the background.
		s.deleteQueue("reprise.delay.v1.10")
		require.NoError(t, s.channel().ExchangeDelete("reprise.return", false, false))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			bindings, err := s.node.Eval(t.Context(), `[{S, D} || {binding, {_, _, _, S}, _, {_, _, _, D}, _} <- rabbit_binding:list(<<"`+rig.VHostOf(s.url)+`">>)]`)
			require.NoError(c, err)
			assert.Contains(c, bindings, `{<<"reprise.return">>,<<"billing">>}`)
			assert.Contains(c, bindings, `{<<"reprise.delay.v1.level.10">>,<<"reprise.delay.v1.10">>}`)
		}, patience, 200*time.Millisecond)
		retryOne()
	})
}

func TestAMessageCaughtMidCascadeIsParkedAndItsReplayIsNotEarly(t *testing.T) {
	s := onMain(t)
	publisher := s.open(rabbitmq.Config{})
	require.NoError(t, publisher.PublishAfter(t.Context(), 3900*time.Millisecond, "order.reminder", bus.NewMessage(nil)))
	require.NoError(t, publisher.Close(t.Context())) // or it would mend the tier
	s.deleteQueue("reprise.delay.v1.900")

	tr := s.open(rabbitmq.Config{})
	billing, _ := s.retrying(tr, middleware.Delays(), 1)
	due := s.awaitLetters(tr, bus.Parked, 1)[0].DeadAt
	assert.Empty(t, billing.seen())
	_, err := tr.Replay(t.Context(), bus.Parked, bus.All())
	require.NoError(t, err)
	assert.False(t, billing.await(t, 1)[0].at.Before(due.Add(-3*clockTick)))
}

func TestTheOriginalSurvivesWhileATierRefusesItsRetry(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		var refusals atomic.Int64
		tr := s.open(rabbitmq.Config{OnEvent: func(e rabbitmq.Event) {
			if e.Kind == rabbitmq.SendFailed {
				refusals.Add(1)
			}
		}})
		require.NoError(t, s.node.SetPolicy(t.Context(), rig.VHostOf(s.url), "full", `^reprise\.delay`, `{"max-length": 1}`))
		require.Eventually(t, func() bool {
			return tr.PublishAfter(t.Context(), 100*time.Second, "filler", bus.NewMessage(nil)) != nil
		}, patience, 10*time.Millisecond)

		billing, stop := s.retrying(tr, middleware.Delays(100*time.Second), 2)
		s.publish(tr, "order.placed", 1)
		require.Eventually(t, func() bool { return refusals.Load() > 3 }, patience, 10*time.Millisecond)
		stop()

		s.awaitQueue("billing", func(q rig.Queue) bool { return q.Ready == 1 })
		assert.Len(t, billing.seen(), 1, "the message is held, not run again and again")
		assert.Less(t, refusals.Load(), int64(50))
	})
}

func TestTheOriginalSurvivesALinkThatDropsUnderItsRetry(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{})
	require.NoError(t, tr.Prepare(t.Context(), 10*time.Millisecond))
	var billing spy
	s.serve(tr, func(r *router.Router) {
		r.Handle("billing", "order.*", billing.handler(func(context.Context, *bus.Message) error {
			if len(billing.seen()) > 1 {
				return nil
			}
			proxy.Stall()
			return bus.RetryAfter(assert.AnError, 10*time.Millisecond)
		}))
	})
	s.publish(s.open(rabbitmq.Config{}), "order.placed", 1)
	billing.await(t, 1)
	s.awaitQueue("billing", func(q rig.Queue) bool { return q.Unacked == 1 })
	proxy.Cut()
	proxy.Resume()

	billing.await(t, 2)
	s.awaitEmpty()
}

func TestAQueueDeletedUnderItsConsumerIsDeclaredAgainAndReported(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		events := make(chan rabbitmq.Event, 100)
		tr := s.open(rabbitmq.Config{OnEvent: func(e rabbitmq.Event) { events <- e }})
		billing, _ := s.retrying(tr, middleware.Delays(), 1)

		s.deleteQueue("billing")
		s.awaitQueue("billing", func(q rig.Queue) bool { return q.Consumers == 1 })
		sent := s.publish(tr, "order.placed", 1)[0]

		billing.await(t, 1)
		s.awaitEmpty()
		require.Len(t, billing.seen(), 1, "no phantom message")
		assert.Equal(t, sent.UUID, billing.seen()[0].msg.UUID)
		require.NotEmpty(t, events)
		assert.Less(t, len(events), 5, "no busy loop")
		event := <-events
		assert.Equal(t, rabbitmq.ConsumerInterrupted, event.Kind)
		assert.Equal(t, "billing", event.Group)
	})
}

func TestADeletedDeadLetterQueueIsDeclaredAgain(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	s.failing(tr, "billing", "order.*")
	s.deleteQueue("billing.dead")
	s.publish(tr, "order.placed", 1)
	s.awaitQueue("billing.dead", exists)
	s.awaitLetters(tr, "billing", 1)
}

func TestARefusedDeadLetterIsGivenUpWithItsSessionAndStoredOnce(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	var refusals atomic.Int64
	tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{OnEvent: func(e rabbitmq.Event) {
		if errors.Is(e.Err, rabbitmq.ErrRefused) {
			refusals.Add(1)
		}
	}})
	var ledger spy
	s.serve(tr, func(r *router.Router) { r.Handle("ledger", "payment", ledger.handler(alwaysFail), router.Ordered()) })
	require.NoError(t, s.node.SetPolicy(t.Context(), rig.VHostOf(s.url), "full", `^ledger\.dead$`, `{"max-length": 1}`))
	filler := bus.DeadLetter{Message: bus.NewMessage(nil), Topic: "filler"}
	require.Eventually(t, func() bool { return tr.AddDeadLetters(t.Context(), "ledger", filler) != nil }, patience, 10*time.Millisecond)

	before := refusals.Load()
	s.publishKeyed(tr, 1)
	require.Eventually(t, func() bool { return refusals.Load() > before+2 }, patience, 10*time.Millisecond)
	proxy.Cut()
	ledger.await(t, 2)

	require.NoError(t, s.node.SetPolicy(t.Context(), rig.VHostOf(s.url), "full", `^ledger\.dead$`, `{"max-length": 1000}`))
	_, err := tr.DeleteDeadLetters(t.Context(), "ledger", bus.ByTopic("filler"))
	require.NoError(t, err)
	s.awaitQueue("ledger", func(q rig.Queue) bool { return q.Ready+q.Unacked == 0 })
	s.awaitLetters(tr, "ledger", 1)
}
