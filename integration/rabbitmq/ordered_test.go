package rabbitmq_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

func (s *site) publishKeyed(tr bus.Publisher, n int) {
	s.t.Helper()
	msgs := numbered(n)
	for _, msg := range msgs {
		bus.SetKey(msg, "account")
	}
	require.NoError(s.t, tr.Publish(s.t.Context(), "payment", msgs...))
}

func positions(calls []call) (seen []int) {
	for _, call := range calls {
		n, _ := strconv.Atoi(string(call.msg.Payload))
		seen = append(seen, n)
	}
	return seen
}

func sleep(d time.Duration) bus.Handler {
	return func(context.Context, *bus.Message) error { time.Sleep(d); return nil }
}

func TestADelayTooLongToHoldAKeyIsADeadLetterThatSaysSo(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	s.serve(tr, func(r *router.Router) {
		r.Handle("ledger", "payment", func(context.Context, *bus.Message) error { return bus.RetryAfter(assert.AnError, time.Hour) }, router.Ordered())
	})
	s.publishKeyed(tr, 1)
	letter := s.awaitLetters(tr, "ledger", 1)[0]
	assert.Contains(t, letter.Error, "hold its key for over 15m")
	assert.Contains(t, letter.Error, assert.AnError.Error())
	assert.Empty(t, s.tiers())
}

func TestASlowKeyOutlastsTheConsumerTimeoutInOrderAndWithoutRepeats(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{ConsumerTimeout: time.Second})
		var ledger spy
		s.serve(tr, func(r *router.Router) {
			r.Handle("ledger", "payment", ledger.handler(sleep(30*time.Millisecond)), router.Ordered())
		})
		const n = 100
		s.publishKeyed(tr, n)
		s.awaitEmpty()
		seen := positions(ledger.seen())
		assert.Len(t, seen, n)
		assert.True(t, slices.IsSorted(seen), "%v", seen)
	})
}

func TestALostLinkRepeatsMessagesButNeverSkipsAhead(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		proxy := rig.NewProxy(t, s.node.Addr())
		var ledger spy
		s.serve(s.openURL(proxy.URL(s.url), rabbitmq.Config{}), func(r *router.Router) {
			r.Handle("ledger", "payment", ledger.handler(sleep(time.Millisecond)), router.Ordered())
		})
		const n = 2500
		s.publishKeyed(s.open(rabbitmq.Config{}), n)
		for _, after := range []int{100, 300, 1500} {
			ledger.await(t, after)
			proxy.Cut()
		}
		s.awaitEmpty()

		furthest := -1
		for _, position := range positions(ledger.seen()) {
			require.LessOrEqual(t, position, furthest+1)
			furthest = max(furthest, position)
		}
		assert.Equal(t, n-1, furthest)
	})
}

func TestALargeScheduledMessageKeepsItsDueTimeWhileItWaitsInLine(t *testing.T) {
	tr := onMain(t).open(rabbitmq.Config{})
	consumer := testbus.Consume(t, tr, bus.Group{Name: "scans", Patterns: []string{"scan"}, Ordered: true})
	for range 2 {
		msg := bus.NewMessage(make([]byte, 64<<10))
		bus.SetKey(msg, "one")
		require.NoError(t, tr.PublishAfter(t.Context(), 10*time.Millisecond, "scan", msg))
	}
	for range 2 {
		d := testbus.Next(t, consumer)
		assert.NotZero(t, d.Info().Due)
		d.Ack()
	}
}
