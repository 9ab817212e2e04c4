package rabbitmq_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// The tests that harm a whole node take turns on a private one.
func TestWhenTheBrokerFalters(t *testing.T) {
	t.Parallel()
	for i, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			node := rig.NewRabbit(t, rig.RabbitConfig{Version: version, Advanced: []string{"{channel_tick_interval, 250}"}})
			run := func(name string, test func(*testing.T, *site)) {
				t.Run(name, func(t *testing.T) { test(t, newSite(t, node)) })
			}
			run("ConsumingResumesAfterAConsumerTimeout", consumingResumesAfterAConsumerTimeout)
			run("AnAlarmHoldsUpNeitherDeadlinesNorAcksNorClose", anAlarmHoldsUpNeitherDeadlinesNorAcksNorClose)
			run("AnAlarmDoesNotHoldUpSuspects", anAlarmDoesNotHoldUpSuspects)
			run("TiersAndDeadLettersSurviveAKill", tiersAndDeadLettersSurviveAKill)
			run("ANewQueueKeepsItsMessagesThroughAKill", aNewQueueKeepsItsMessagesThroughAKill)
			if i == 0 {
				run("BusyGroupsOutliveFiveRestarts", busyGroupsOutliveFiveRestarts)
			}
		})
	}
}

func (s *site) killAndRestart() {
	s.t.Helper()
	s.node.Kill()
	require.NoError(s.t, s.node.Start(s.t.Context()))
}

// awaitIDs waits until a handler has seen each of the messages at the given attempt or a later one.
func (s *spy) awaitIDs(t *testing.T, attempt int, msgs []*bus.Message) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		missing := map[string]bool{}
		for _, msg := range msgs {
			missing[msg.UUID] = true
		}
		for _, c := range s.seen() {
			if c.Attempt >= attempt {
				delete(missing, c.msg.UUID)
			}
		}
		assert.Zero(t, len(missing), "messages not seen, of %d", len(msgs))
	}, patience, 50*time.Millisecond)
}

func consumingResumesAfterAConsumerTimeout(t *testing.T, s *site) {
	setTimeout := func(d time.Duration) {
		_, err := s.node.Eval(t.Context(), fmt.Sprintf("application:set_env(rabbit, consumer_timeout, %d)", d.Milliseconds()))
		assert.NoError(t, err)
	}
	setTimeout(time.Second)
	defer setTimeout(30 * time.Minute)

	var news newsLog
	var calls spy
	var started atomic.Bool
	overrun, finish := context.WithCancel(t.Context())
	defer finish()
	tr := s.open(rabbitmq.Config{OnEvent: news.record})
	s.serve(tr, func(r *router.Router) {
		r.Handle("billing", "#", calls.handler(func(context.Context, *bus.Message) error {
			if !started.Swap(true) {
				<-overrun.Done()
			}
			return nil
		}))
	})
	slow := s.publish(tr, "order.placed", 1)[0]

	again := calls.await(t, 2)[1]
	assert.Equal(t, slow.UUID, again.msg.UUID)
	assert.Equal(t, 1, again.Attempt)
	event := news.await(t, rabbitmq.ConsumerInterrupted, "consuming", 1)[0]
	assert.Equal(t, "billing", event.Group)
	assert.ErrorContains(t, event.Err, "timed out")

	finish() // Its ack is for a channel that has gone.
	calls.awaitIDs(t, 1, s.publish(tr, "order.placed", 10))
	s.awaitEmpty()
	s.awaitQueue("billing", func(q rig.Queue) bool { return q.Consumers == 1 })
}

func aNewQueueKeepsItsMessagesThroughAKill(t *testing.T, s *site) {
	tr := s.open(rabbitmq.Config{})
	require.NoError(t, tr.PublishAfter(t.Context(), 3000*time.Second, "later", numbered(3)...))
	s.killAndRestart()
	s.awaitQueue("reprise.delay.v1.3000000", func(q rig.Queue) bool { return q.Ready == 3 })
}

func tiersAndDeadLettersSurviveAKill(t *testing.T, s *site) {
	const n, delay = 50, 4110 * time.Millisecond
	tr := s.open(rabbitmq.Config{})
	var retried, scheduled, rejected spy
	s.serve(tr, func(r *router.Router) {
		r.Handle("retried", "retried", retried.handler(failUntil(2)), router.Use(middleware.Retry(middleware.Delays(delay))))
		r.Handle("scheduled", "scheduled", scheduled.handler(nil))
		r.Handle("rejected", "rejected", rejected.handler(alwaysFail))
	})
	dead := s.publish(tr, "rejected", n)
	s.awaitLetters(tr, "rejected", n)
	s.awaitQueue("rejected", drained)
	require.NoError(t, tr.PublishAfter(t.Context(), time.Hour, "scheduled", numbered(n)...))
	later := numbered(n)
	require.NoError(t, tr.PublishAfter(t.Context(), delay, "scheduled", later...))
	failed := s.publish(tr, "retried", n)
	retried.await(t, n)
	s.awaitQueue("retried", drained)

	s.killAndRestart()

	retried.awaitIDs(t, 2, failed)
	scheduled.awaitIDs(t, 1, later)
	for _, c := range slices.Concat(retried.seen(), scheduled.seen()) {
		assert.False(t, c.at.Before(c.Due.Add(-10*clockTick)), "a message came early")
	}
	var want, got []string
	for i, letter := range s.awaitLetters(tr, "rejected", n) {
		want, got = append(want, dead[i].UUID), append(got, letter.Message.UUID)
	}
	assert.ElementsMatch(t, want, got)
	holding := map[string]int{"rejected.dead": n, "reprise.delay.v1.3000000": n}
	s.awaitQueues(func(queues []rig.Queue) bool {
		return !slices.ContainsFunc(queues, func(q rig.Queue) bool { return q.Ready+q.Unacked+q.DeadLettering != holding[q.Name] })
	})
}

func busyGroupsOutliveFiveRestarts(t *testing.T, s *site) {
	tr := s.open(rabbitmq.Config{})
	groups := make([]spy, 10)
	s.serve(tr, func(r *router.Router) {
		for i := range groups {
			r.Handle(fmt.Sprint("group", i), "#", groups[i].handler(func(context.Context, *bus.Message) error {
				time.Sleep(100 * time.Millisecond)
				return nil
			}), router.Concurrency(4))
		}
	})

	var accepted []*bus.Message
	var publisher sync.WaitGroup
	publishing, stop := context.WithCancel(t.Context())
	defer publisher.Wait()
	defer stop()
	publisher.Go(func() {
		for publishing.Err() == nil {
			if batch := numbered(3); tr.Publish(publishing, "order.placed", batch...) == nil {
				accepted = append(accepted, batch...)
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	awaitBusy := func() {
		for i := range groups {
			groups[i].await(t, len(groups[i].seen())+1)
		}
	}
	for restart := range 5 {
		awaitBusy()
		if restart%2 == 0 {
			s.killAndRestart()
		} else {
			require.NoError(t, s.node.Stop(t.Context()))
			require.NoError(t, s.node.Start(t.Context()))
		}
	}
	awaitBusy()
	stop()
	publisher.Wait()

	accepted = append(accepted, s.publish(tr, "order.placed", 1)...)
	for i := range groups {
		groups[i].awaitIDs(t, 1, accepted)
	}
	s.awaitEmpty()
	s.awaitQueues(func(queues []rig.Queue) bool {
		return !slices.ContainsFunc(queues, func(q rig.Queue) bool { return !strings.Contains(q.Name, ".") && q.Consumers != 1 })
	})
}
