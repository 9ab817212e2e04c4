package rabbitmq_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

func init() { crashloop.ServeIfChild() }

func TestAMessageThatKillsTheProcessIsADeadLetterAndItsNeighboursAreHandled(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		crashloop.Run(t, crashloop.Config{URL: s.url})
		s.awaitQueue("poisoned", drained)
		s.awaitQueue("poisoned.trials", drained)
	})
}

func TestSeveralMessagesThatKillTheProcessAreAllDeadLetters(t *testing.T) {
	crashloop.Run(t, crashloop.Config{URL: onMain(t).url, Poisons: 3})
}

func drained(q rig.Queue) bool { return q.Ready+q.Unacked == 0 }

// publishSuspects gives the group billing n messages that have come back often enough to be put on trial.
func (s *site) publishSuspects(n int) {
	s.t.Helper()
	const group = "billing"
	tr := s.open(rabbitmq.Config{})
	s.declare(tr, group, group)
	s.publish(tr, group, n)
	for range bus.SuspectAfter {
		s.awaitQueue(group, func(q rig.Queue) bool { return q.Ready == n })
		ch := s.channel()
		for range n {
			_, ok, err := ch.Get(group, false)
			require.NoError(s.t, err)
			require.True(s.t, ok)
		}
		require.NoError(s.t, ch.Close())
	}
}

// assertStillHealthy has a new instance handle the group's one message.
func (s *site) assertStillHealthy(group string) {
	s.t.Helper()
	tr := s.open(rabbitmq.Config{})
	var last spy
	s.serve(tr, func(r *router.Router) { r.Handle(group, group, last.handler(nil)) })
	assert.Equal(s.t, 1, last.await(s.t, 1)[0].Attempt)
	s.awaitEmpty()
}

func TestGracefulRestartsNeverMakeAHealthyMessageADeadLetter(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		s.publishSuspects(1)
		var calls spy
		for restart := range 8 {
			tr := s.open(rabbitmq.Config{})
			r := router.New(tr, router.Logger(quiet), router.Grace(time.Millisecond))
			r.Handle("billing", "billing", calls.handler(func(ctx context.Context, _ *bus.Message) error {
				if restart >= 5 { // These outlast the process.
					ctx = t.Context()
				}
				<-ctx.Done()
				return ctx.Err()
			}))
			ctx, stop := context.WithCancel(t.Context())
			stopped := make(chan error, 1)
			go func() { stopped <- r.Run(ctx) }()
			calls.await(t, restart+1)
			stop()
			require.NoError(t, <-stopped)
			require.NoError(t, tr.Close(t.Context()))
		}
		s.assertStillHealthy("billing")
	})
}

// nextSuspect takes a delivery that has to be a suspect.
func nextSuspect(t *testing.T, consumer bus.Consumer) bus.Suspect {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	d, err := consumer.Next(ctx)
	require.NoError(t, err)
	require.Implements(t, (*bus.Suspect)(nil), d)
	return d.(bus.Suspect)
}

func (s *site) consume(tr bus.Transport, group string) bus.Consumer {
	s.t.Helper()
	consumer, err := tr.Consume(s.t.Context(), bus.Group{Name: group, Patterns: []string{group}}, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(s.t, err)
	return consumer
}

func TestOutagesDuringATrialNeverCountAsCrashes(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		s.publishSuspects(1)
		proxy := rig.NewProxy(t, s.node.Addr())
		tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{})
		consumer := s.consume(tr, "billing")
		for range 6 {
			suspect := nextSuspect(t, consumer)
			crashes, err := suspect.BeginTrial(t.Context())
			require.NoError(t, err)
			require.Zero(t, crashes)

			proxy.Refuse()
			proxy.Cut()
			suspect.Ack()
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			require.Error(t, suspect.EndTrial(ctx), "the outage outlasts the caller's wait")
			cancel()
			proxy.Accept()
		}
		s.awaitQueue("billing.trials", drained)
		require.NoError(t, tr.Close(t.Context()))
		s.assertStillHealthy("billing")
	})
}

func TestATrialLeavesNoRecordThoughAnotherInstanceIsReadingIt(t *testing.T) {
	s := onMain(t)
	s.publishSuspects(1)
	suspect := nextSuspect(t, s.consume(s.open(rabbitmq.Config{}), "billing"))
	_, err := suspect.BeginTrial(t.Context())
	require.NoError(t, err)

	reader := s.channel()
	_, ok, err := reader.Get("billing.trials", false)
	require.NoError(t, err)
	require.True(t, ok)
	suspect.Ack()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_ = suspect.EndTrial(ctx) // It cannot finish yet.
	require.NoError(t, reader.Close())
	s.awaitEmpty()
}
