package rabbitmq_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// alarm raises the memory alarm until the test ends or lift is called.
func (s *site) alarm() (lift func()) {
	s.t.Helper()
	require.NoError(s.t, s.node.SetMemoryAlarm(s.t.Context(), true))
	lift = func() { assert.NoError(s.t, s.node.SetMemoryAlarm(context.WithoutCancel(s.t.Context()), false)) }
	s.t.Cleanup(lift)
	return lift
}

// publishWithin publishes one message of the given size, with a deadline.
func publishWithin(t *testing.T, tr bus.Publisher, d time.Duration, topic string, size int) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	began := time.Now()
	err := tr.Publish(ctx, topic, bus.NewMessage(make([]byte, size)))
	assert.Less(t, time.Since(began), d+leeway, "Publish outlasted its deadline")
	return err
}

// block publishes until the broker, which is in an alarm, has blocked the transport.
func block(t *testing.T, tr bus.Publisher, news *newsLog) rabbitmq.Event {
	t.Helper()
	for began := time.Now(); len(news.of(rabbitmq.ConnectionBlocked, "publishing")) == 0; {
		require.Less(t, time.Since(began), patience, "the broker did not block the connection")
		_ = publishWithin(t, tr, 200*time.Millisecond, "nobody", 1)
	}
	return news.of(rabbitmq.ConnectionBlocked, "publishing")[0]
}

func anAlarmHoldsUpNeitherDeadlinesNorAcksNorClose(t *testing.T, s *site) {
	var news, survivorNews newsLog
	tr := s.open(rabbitmq.Config{OnEvent: news.record})
	survivor := s.open(rabbitmq.Config{OnEvent: survivorNews.record})
	s.declare(tr, "billing", "order.*")
	s.declare(tr, "audit", "audit")
	backlog := s.publish(tr, "order.placed", 500)

	lift := s.alarm()
	blocked := block(t, tr, &news)
	assert.ErrorContains(t, blocked.Err, "memory")
	assert.Contains(t, blocked.Endpoint, s.node.Addr())
	block(t, survivor, &survivorNews)
	for _, size := range []int{12 << 20, 1} { // The first is more than the socket takes.
		require.ErrorIs(t, publishWithin(t, tr, time.Second, "audit", size), context.DeadlineExceeded)
	}

	var billing spy
	stop := s.serve(tr, func(r *router.Router) { r.Handle("billing", "order.*", billing.handler(nil)) })
	billing.awaitIDs(t, 1, backlog)
	s.awaitQueue("billing", drained)
	assert.Len(t, billing.seen(), len(backlog))

	cutShort, delayed := make(chan error, 1), make(chan error, 1)
	go func() { cutShort <- tr.Publish(t.Context(), "audit", bus.NewMessage(nil)) }()
	go func() { delayed <- survivor.Publish(t.Context(), "audit", bus.NewMessage(nil)) }()
	stop()
	began := time.Now()
	require.NoError(t, tr.Close(t.Context()))
	require.ErrorIs(t, <-cutShort, bus.ErrClosed)
	assert.Less(t, time.Since(began), closeLimit+leeway)

	lift()
	require.NoError(t, <-delayed)
	survivorNews.await(t, rabbitmq.ConnectionUnblocked, "publishing", 1)
	assert.Empty(t, survivorNews.of(rabbitmq.ConnectionLost, "publishing"))
}

// A trial cannot be recorded in an alarm, which only consuming may end.
func anAlarmDoesNotHoldUpSuspects(t *testing.T, s *site) {
	const n = 20
	s.publishSuspects(n)
	tr := s.open(rabbitmq.Config{})
	lift := s.alarm()
	var billing spy
	s.serve(tr, func(r *router.Router) { r.Handle("billing", "billing", billing.handler(nil)) })
	billing.await(t, n)
	lift()
	s.awaitEmpty()
}
