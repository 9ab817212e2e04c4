package rabbitmq_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

func TestTwoInstancesWithASlowHandlerShareABacklog(t *testing.T) {
	s := onMain(t)
	one, other := s.open(rabbitmq.Config{}), s.open(rabbitmq.Config{})
	s.declare(one, "work", "job")
	const n = 400
	s.publish(one, "job", n)

	var first, second spy
	slow := func(context.Context, *bus.Message) error { time.Sleep(time.Second); return nil }
	s.serve(one, func(r *router.Router) { r.Handle("work", "job", first.handler(slow)) })
	s.serve(other, func(r *router.Router) { r.Handle("work", "job", second.handler(slow)) })

	s.awaitEmpty()
	assert.Equal(t, n, len(first.seen())+len(second.seen()))
	assert.InDelta(t, n/2, len(second.seen()), n/5)
}

func TestTheWindowGrowsForAQuickHandlerAndIsGivenBackWhenItStalls(t *testing.T) {
	onEachVersion(t, func(t *testing.T, s *site) {
		tr := s.open(rabbitmq.Config{})
		s.declare(tr, "work", "job")
		const n, workers = 10_000, 4
		s.publish(tr, "job", n)

		var calls spy
		var handled atomic.Int64
		resume := make(chan struct{})
		s.serve(tr, func(r *router.Router) {
			r.Handle("work", "job", calls.handler(func(context.Context, *bus.Message) error {
				if handled.Add(1) > n/2 {
					<-resume
				}
				return nil
			}), router.Concurrency(workers))
		})
		s.awaitQueue("work", func(q rig.Queue) bool { return q.Unacked > 25*workers })
		s.awaitQueue("work", func(q rig.Queue) bool { return q.Unacked == workers && q.Ready == n/2-workers })

		close(resume)
		s.awaitEmpty()
		assert.Len(t, calls.seen(), n)
	})
}
