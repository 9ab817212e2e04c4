package nats_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/backlog"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestAnOrderedGroupNeverSkipsAhead(t *testing.T) {
	t.Parallel()
	// Two thirds are published after the fault, so that the server has new ones to send before the old.
	const n = 1500
	// through runs one key's messages through a fault, which returns the worker that carries on.
	through := func(fault func(t *testing.T, s *site, link *rig.Proxy, w *worker) *worker) func(*testing.T) {
		return func(t *testing.T) {
			s := newSite(t, rig.NewNATS(t, rig.NATSConfig{}))
			link, transport := rig.NewProxy(t, s.server.Addr()), open(t, s.url+"&lease=2s")
			ordered := bus.Group{Name: "ordered", Patterns: []string{"ordered"}, Ordered: true}
			publishWork(t, transport, ordered, n/3, time.Millisecond)
			first := startWorker(t, link.URL(s.url))
			seen := first.read(t, 50)

			second := fault(t, s, link, first)
			if second != first {
				seen = append(seen, first.kill()...)
			}
			later, _ := numbered(n)
			for _, msg := range later {
				msg.Payload = []byte("0s")
				bus.SetKey(msg, "account")
			}
			require.NoError(t, transport.Publish(patient(t), "ordered", later[n/3:]...))
			for seen[len(seen)-1] != strconv.Itoa(n-1) {
				seen = append(seen, second.read(t, 1)...)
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
		"when its instance is killed": through(func(t *testing.T, s *site, _ *rig.Proxy, _ *worker) *worker {
			return startWorker(t, s.url)
		}),
		"when its link is cut": through(func(_ *testing.T, _ *site, link *rig.Proxy, w *worker) *worker {
			link.Cut()
			return w
		}),
		"when the server is killed": through(func(t *testing.T, s *site, _ *rig.Proxy, w *worker) *worker {
			s.server.Kill()
			require.NoError(t, s.server.Start(patient(t)))
			return w
		}),
	})
}

// A server drops a connection that asks for more than it can buffer.
func TestLargePayloadsDoNotFillAnOrderedGroupsWindowInMemory(t *testing.T) {
	backlog.RunLarge(t, open(t, sharedSite(t).url))
}
