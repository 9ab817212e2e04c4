package sql_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/router"
)

func TestAMessageThatKillsTheProcessEndsAsADeadLetter(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) { crashloop.Run(t, crashloop.Config{URL: url + "?lease=2s"}) })
}

// workSlowly prints each ID as its handler begins.
func workSlowly(ctx context.Context, c client) error {
	r := router.New(c)
	r.Handle("slow", "slow", testbus.Work, router.Concurrency(1))
	return r.Run(ctx)
}

func publishSlow(t *testing.T, c client, n int, work time.Duration) (ids []string) {
	t.Helper()
	require.NoError(t, c.Declare(testbus.Patient(t), testbus.Group("slow")))
	for i := range n {
		msg := testbus.Message(strconv.Itoa(i))
		msg.Payload, ids = []byte(work.String()), append(ids, msg.UUID)
		require.NoError(t, c.Publish(testbus.Patient(t), "slow", msg))
	}
	return ids
}

func TestABacklogThatOutlastsTheLeaseIsHandledOnce(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		c := open(t, url)
		ids := publishSlow(t, c, 20, 500*time.Millisecond)
		w := testbus.StartWorker(t, "slow", url+"?lease=2s")
		handled := w.Read(t, len(ids))
		awaitNumber(t, c.DB(), rowsOf("slow"), 0)
		assert.ElementsMatch(t, ids, append(handled, w.Stop(t)...))
	})
}

func TestAHandlerKeepsItsMessagePastTheLeaseUntilItsProcessIsKilled(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		const lease = 3 * time.Second
		c := open(t, url)
		ids := publishSlow(t, c, 1, time.Hour)
		w := testbus.StartWorker(t, "slow", url+"?lease="+lease.String())
		w.Read(t, 1)

		rival := testbus.Consume(t, c, testbus.Group("slow"))
		watching, cancel := context.WithTimeout(t.Context(), 2*lease)
		defer cancel()
		_, err := rival.Next(watching)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, number(t, c.DB(), "SELECT lapses FROM reprise_messages"))

		w.Kill()
		assert.Equal(t, ids, testbus.Receive(t, rival, 1))
	})
}

var verbs = map[string]func(bus.Delivery){
	"Ack":        bus.Delivery.Ack,
	"Release":    bus.Delivery.Release,
	"Retry":      func(d bus.Delivery) { d.Retry(0, d.Info()) },
	"DeadLetter": func(d bus.Delivery) { d.DeadLetter(d.Info().WithFailure(errors.New("too late"))) },
}

func TestAWorkerThatLostItsLeaseCannotSettle(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		first, second := open(t, url+"?lease=1h"), open(t, url+"?lease=1h")
		for name, verb := range verbs {
			t.Run(name, func(t *testing.T) {
				lapse := func() { execute(t, second.DB(), "UPDATE reprise_messages SET due = 0") }
				settleLate(t, first, second, name, lapse, verb)
			})
		}
	})
}

func TestAWorkerThatWasCutOffCannotSettleWhenItReturns(t *testing.T) {
	t.Parallel()
	server := rig.SharedPostgres(t)
	url, link := server.Database(t), rig.NewProxy(t, server.Addr())
	cutOff := func() {
		link.Refuse()
		link.Cut()
	}
	settleLate(t, open(t, link.URL(url)+"?lease=2s"), open(t, url+"?lease=1h"), "late", cutOff, func(d bus.Delivery) {
		link.Accept()
		verbs["DeadLetter"](d)
	})
}

// settleLate has first lose a message to second and then settle it, which must change nothing.
func settleLate(t *testing.T, first, second client, name string, lapse func(), settle func(bus.Delivery)) {
	t.Helper()
	ctx := testbus.Patient(t)
	loser, err := first.Consume(ctx, testbus.Group(name), bus.ConsumeOptions{Concurrency: 1, Pull: true})
	require.NoError(t, err)
	require.NoError(t, first.Publish(ctx, name, testbus.Message("contested")))
	lost := testbus.Next(t, loser)
	lapse()
	winner := testbus.Consume(t, second, testbus.Group(name))
	won := testbus.Next(t, winner)
	lease := number(t, second.DB(), "SELECT lease FROM reprise_messages")

	settle(lost)
	require.NoError(t, loser.Close(ctx)) // It returns when the outcome has been to the database.
	require.Equal(t, 1, number(t, second.DB(), "SELECT count(*) FROM reprise_messages"))
	assert.Equal(t, lease, number(t, second.DB(), "SELECT lease FROM reprise_messages"))

	won.Ack()
	require.NoError(t, winner.Close(ctx))
	assert.Zero(t, number(t, second.DB(), "SELECT count(*) FROM reprise_messages"))
}
