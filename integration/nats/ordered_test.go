package nats_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/backlog"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestAnOrderedGroupNeverSkipsAhead(t *testing.T) {
	t.Parallel()
	// Two thirds are published after the fault, so that the server has new ones to send before the old.
	const n = 1500
	// through runs one key's messages through a fault, which returns the worker that carries on.
	through := func(fault func(t *testing.T, s *site, link *rig.Proxy, w *testbus.Worker) *testbus.Worker) func(*testing.T) {
		return func(t *testing.T) {
			s := newSite(t, rig.NewNATS(t, rig.NATSConfig{}))
			link, transport := rig.NewProxy(t, s.server.Addr()), testbus.Open(t, s.url+"&lease=2s")
			ordered := bus.Group{Name: "ordered", Patterns: []string{"ordered"}, Ordered: true}
			publishWork(t, transport, ordered, n/3, time.Millisecond)
			first := testbus.StartWorker(t, "work", link.URL(s.url))
			seen := first.Read(t, 50)

			second := fault(t, s, link, first)
			if second != first {
				seen = append(seen, first.Kill()...)
			}
			later, _ := testbus.Numbered(n)
			for _, msg := range later {
				msg.Payload = []byte("0s")
				bus.SetKey(msg, "account")
			}
			require.NoError(t, transport.Publish(testbus.Patient(t), "ordered", later[n/3:]...))
			for seen[len(seen)-1] != strconv.Itoa(n-1) {
				seen = append(seen, second.Read(t, 1)...)
			}

			furthest := -1 // A killed server may forget acks, so an old message can come again at any point.
			for _, id := range seen {
				position, err := strconv.Atoi(id)
				require.NoError(t, err)
				require.LessOrEqual(t, position, furthest+1, "it may repeat, but not skip")
				furthest = max(furthest, position)
			}
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"when its instance is killed": through(func(t *testing.T, s *site, _ *rig.Proxy, _ *testbus.Worker) *testbus.Worker {
			return testbus.StartWorker(t, "work", s.url)
		}),
		"when its link is cut": through(func(_ *testing.T, _ *site, link *rig.Proxy, w *testbus.Worker) *testbus.Worker {
			link.Cut()
			return w
		}),
		"when the server is killed": through(func(t *testing.T, s *site, _ *rig.Proxy, w *testbus.Worker) *testbus.Worker {
			s.server.Kill()
			require.NoError(t, s.server.Start(testbus.Patient(t)))
			return w
		}),
	})
}

// A server drops a connection that asks for more than it can buffer.
func TestLargePayloadsDoNotFillAnOrderedGroupsWindowInMemory(t *testing.T) {
	backlog.RunLarge(t, testbus.Open(t, sharedSite(t).url))
}
