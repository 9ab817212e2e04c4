package nats_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestAMessageThatKillsTheProcessEndsAsADeadLetter(t *testing.T) {
	t.Parallel()
	crashloop.Run(t, crashloop.Config{URL: sharedSite(t).url + "&lease=2s"})
}

func TestWorkThatOutlastsTheLease(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	once := func(n int, length time.Duration) func(*testing.T) {
		return func(t *testing.T) {
			s := sharedSite(t)
			ids := publishWork(t, testbus.Open(t, s.url+"&lease="+lease.String()), testbus.Group("slow"), n, length)
			w := testbus.StartWorker(t, "work", s.url)
			handled := w.Read(t, n)
			s.awaitStored(s.mainStream(), 0)
			assert.ElementsMatch(t, ids, append(handled, w.Kill()...))
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"in each handler is done once": once(2, lease+time.Second),
		"as a backlog is done once":    once(20, 400*time.Millisecond),
		"stays with its process until that is killed": func(t *testing.T) {
			s := sharedSite(t)
			transport := testbus.Open(t, s.url+"&lease="+lease.String())
			ids := publishWork(t, transport, testbus.Group("slow"), 1, time.Hour)
			w := testbus.StartWorker(t, "work", s.url)
			w.Read(t, 1)

			rival := testbus.Consume(t, transport, testbus.Group("slow"))
			watching, cancel := context.WithTimeout(t.Context(), 2*lease)
			defer cancel()
			_, err := rival.Next(watching)
			require.ErrorIs(t, err, context.DeadlineExceeded)

			w.Kill()
			assert.Equal(t, ids, testbus.Receive(t, rival, 1))
		},
	})
}
