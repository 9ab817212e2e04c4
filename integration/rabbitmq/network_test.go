package rabbitmq_test

import (
	"context"
	"math/rand/v2"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

const (
	// closeLimit is how long Close may wait for work in flight.
	closeLimit = 5 * time.Second
	// leeway is what a busy machine may add to a bound.
	leeway = 5 * time.Second
)

func withSetting(t *testing.T, rawURL, name, value string) string {
	t.Helper()
	u, err := url.Parse(rawURL)
	require.NoError(t, err)
	query := u.Query()
	query.Add(name, value)
	u.RawQuery = query.Encode()
	return u.String()
}

// This test is not parallel, because it counts the process's goroutines.
func TestCloseAtAnyMomentOfAnOutageIsBoundedAndLeavesNothing(t *testing.T) {
	s := newSite(t, rig.SharedRabbit(t, versions(t)[0]))
	proxy := rig.NewProxy(t, s.node.Addr())
	before := goleak.IgnoreCurrent()
	random := rand.New(rand.NewPCG(1, 2))
	pause := func() { time.Sleep(time.Duration(random.Int64N(int64(80 * time.Millisecond)))) }

	for round := range 100 {
		tr := s.openURL(proxy.URL(s.url), rabbitmq.Config{OnEvent: func(rabbitmq.Event) {}})
		r := router.New(tr, router.Logger(quiet))
		r.Use(middleware.Retry(middleware.Delays(10 * time.Millisecond)))
		r.Handle("billing", "#", failUntil(2))
		var users sync.WaitGroup
		users.Go(func() { _ = r.Run(t.Context()) }) // Close ends both.
		users.Go(func() {
			for tr.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"#"}}) == nil &&
				tr.Publish(t.Context(), "order.placed", numbered(3)...) == nil {
				time.Sleep(time.Millisecond)
			}
		})
		if round%4 != 0 { // The others are cut while they start.
			select {
			case <-r.Running():
			case <-time.After(patience):
				require.FailNow(t, "the router did not start")
			}
		}

		pause()
		if random.IntN(3) == 0 {
			proxy.Refuse()
		}
		proxy.Cut()
		if random.IntN(3) != 0 {
			pause()
		}
		began := time.Now()
		_ = tr.Close(t.Context()) // It may report outcomes that it could not store.
		users.Wait()
		require.Less(t, time.Since(began), closeLimit+leeway, "round %d", round)
		proxy.Accept()
		require.Eventually(t, func() bool { return proxy.Conns() == 0 }, patience, time.Millisecond, "round %d left a connection", round)
	}

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.NoError(t, goleak.Find(before, goleak.IgnoreAnyFunction("github.com/stretchr/testify/assert.EventuallyWithT")))
	}, patience, 10*time.Millisecond)
	dials := proxy.Dials()
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, dials, proxy.Dials(), "dials after Close")
}

func TestASilentLinkIsNoticedByHeartbeatAndReplaced(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	var news newsLog
	var billing spy
	tr := s.openURL(withSetting(t, proxy.URL(s.url), "heartbeat", "2"), rabbitmq.Config{OnEvent: news.record})
	s.serve(tr, func(r *router.Router) { r.Handle("billing", "#", billing.handler(nil)) })
	billing.awaitIDs(t, 1, s.publish(tr, "order.placed", 1))

	proxy.Stall()
	began := time.Now()
	msgs, published := numbered(10), make(chan error, 1)
	go func() { published <- tr.Publish(t.Context(), "order.placed", msgs...) }()
	for _, role := range roles {
		assert.ErrorContains(t, news.await(t, rabbitmq.ConnectionLost, role, 1)[0].Err, "timeout")
	}
	assert.Less(t, time.Since(began), 4*time.Second+leeway)

	proxy.Resume()
	require.NoError(t, <-published)
	billing.awaitIDs(t, 1, msgs)
	s.awaitEmpty()
}

func TestCloseOnASilentLinkHeedsItsDeadline(t *testing.T) {
	s := onMain(t)
	proxy := rig.NewProxy(t, s.node.Addr())
	tr := s.openURL(withSetting(t, proxy.URL(s.url), "heartbeat", "60"), rabbitmq.Config{})
	s.consume(tr, "billing")

	proxy.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	began := time.Now()
	require.ErrorIs(t, tr.Close(ctx), context.DeadlineExceeded)
	assert.Less(t, time.Since(began), closeLimit)
	proxy.Resume()
	require.Eventually(t, func() bool { return proxy.Conns() == 0 }, patience, 10*time.Millisecond)
}

func TestTheTransportFailsOverBetweenItsNodes(t *testing.T) {
	s := onMain(t)
	first, second := rig.NewProxy(t, s.node.Addr()), rig.NewProxy(t, s.node.Addr())
	var news newsLog
	var billing spy

	first.Refuse()
	tr := s.openURL(withSetting(t, first.URL(s.url), "node", second.Addr()), rabbitmq.Config{OnEvent: news.record})
	assert.Contains(t, tr.String(), second.Addr(), "a node that is down at the start is passed over")
	s.serve(tr, func(r *router.Router) { r.Handle("billing", "#", billing.handler(nil)) })

	for i, move := range []struct{ from, to *rig.Proxy }{{second, first}, {first, second}} {
		dials := move.from.Dials()
		move.to.Accept()
		move.from.Refuse()
		move.from.Cut()
		billing.awaitIDs(t, 1, s.publish(tr, "order.placed", 10))
		for _, role := range roles {
			assert.Contains(t, news.await(t, rabbitmq.ConnectionLost, role, i+1)[i].Endpoint, move.from.Addr())
			assert.Contains(t, news.await(t, rabbitmq.ConnectionRestored, role, i+1)[i].Endpoint, move.to.Addr())
		}
		assert.Equal(t, dials, move.from.Dials(), "the lost node may hang, so it is tried last")
	}
}
