package rabbitmq_test

import (
	"strings"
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

// clockTick is how much earlier than our clock the broker's may let a message out.
const clockTick = time.Millisecond

// tiers returns the TTL of each tier on the broker, by its name.
func (s *site) tiers() map[string]string {
	s.t.Helper()
	ttls := map[string]string{}
	for _, q := range s.queues() {
		if strings.HasPrefix(q.Name, "reprise.delay.") {
			ttls[q.Name] = q.Arguments["x-message-ttl"]
			assert.Equal(s.t, "quorum", q.Type)
			assert.Equal(s.t, "at-least-once", q.Arguments["x-dead-letter-strategy"])
			assert.Equal(s.t, "reject-publish", q.Arguments["x-overflow"])
		}
	}
	return ttls
}

func TestOneTwoAndFourSecondsMakeExactlyThreeTiers(t *testing.T) {
	s := onMain(t)
	tr := s.open(rabbitmq.Config{})
	delays := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}
	var billing, email spy
	s.serve(tr, func(r *router.Router) {
		r.Use(middleware.Retry(middleware.Delays(delays...)))
		r.Handle("billing", "order.*", billing.handler(failUntil(4)))
		r.Handle("email", "order.*", email.handler(nil))
	})
	s.publish(tr, "order.placed", 1)

	calls := billing.await(t, 4)
	for i, delay := range delays {
		assert.Equal(t, i+2, calls[i+1].Attempt)
		gap := calls[i+1].at.Sub(calls[i].at)
		assert.GreaterOrEqual(t, gap, delay-clockTick)
		assert.Less(t, gap, delay+5*time.Second, "the bound allows for declaring a tier on a busy machine")
	}
	s.awaitEmpty()
	assert.Len(t, billing.seen(), 4)
	assert.Len(t, email.seen(), 1)
	assert.Equal(t, map[string]string{
		"reprise.delay.v1.1000": "1000",
		"reprise.delay.v1.2000": "2000",
		"reprise.delay.v1.4000": "4000",
	}, s.tiers())
}

func TestLongDelaysGetTheirFullTTL(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		require.NoError(t, tr.PublishAfter(t.Context(), 30*24*time.Hour, "order.reminder", bus.NewMessage(nil)))
		assert.Equal(t, map[string]string{
			"reprise.delay.v1.2000000000": "2000000000",
			"reprise.delay.v1.500000000":  "500000000",
			"reprise.delay.v1.90000000":   "90000000",
			"reprise.delay.v1.2000000":    "2000000",
		}, s.tiers())
		require.NoError(t, tr.PublishAfter(t.Context(), bus.MaxDelay, "order.reminder", bus.NewMessage(nil)))
		assert.Equal(t, "90000000000", s.tiers()["reprise.delay.v1.90000000000"])
	})
}

func TestNamespacesShareAVirtualHostAndNothingElse(t *testing.T) {
	s := onMain(t)
	var standard, staging spy
	serve := func(namespace string, spy *spy) bus.Transport {
		tr := s.open(rabbitmq.Config{Namespace: namespace})
		s.serve(tr, func(r *router.Router) {
			r.Use(middleware.Retry(middleware.Delays(10 * time.Millisecond)))
			r.Handle("billing", "#", spy.handler(alwaysFail))
		})
		return tr
	}
	serve("", &standard)
	tr := serve("staging", &staging)
	s.publish(tr, "order.placed", 1)

	s.awaitLetters(tr, "billing", 1)
	assert.Len(t, staging.seen(), 2)
	assert.Empty(t, standard.seen())
	s.awaitQueue("staging.billing.dead", func(q rig.Queue) bool { return q.Ready == 1 })
	s.awaitQueue("staging.delay.v1.10", func(rig.Queue) bool { return true })
}
