package nats_test

import (
	"crypto/rand"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

// A site is an empty namespace on a server.
type site struct {
	t         testing.TB
	server    *rig.NATS
	namespace string
	url       string // It has a query, so settings can follow an ampersand.
}

func newSite(t testing.TB, server *rig.NATS) *site {
	namespace := strings.ToLower(rand.Text()[:10])
	return &site{t: t, server: server, namespace: namespace, url: server.URL() + "?namespace=" + namespace}
}

func sharedSite(t testing.TB) *site { return newSite(t, rig.SharedNATS(t)) }

func clusterSite(t testing.TB, cluster *rig.NATSCluster) *site {
	s := newSite(t, cluster.Nodes[0])
	for _, node := range cluster.Nodes[1:] {
		s.url += "&node=" + node.Addr()
	}
	return s
}

func (s *site) mainStream() string  { return strings.ToUpper(s.namespace) }
func (s *site) delayStream() string { return s.mainStream() + "~DELAY" }
func (s *site) deadStream() string  { return s.mainStream() + "~DEAD" }

// jetStream is a plain client, as another program would have.
func (s *site) jetStream() jetstream.JetStream {
	s.t.Helper()
	conn, err := s.server.Connect()
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	return js
}

// awaitStored waits until a stream holds exactly n messages.
func (s *site) awaitStored(name string, n uint64) {
	s.t.Helper()
	ctx, js := testbus.Patient(s.t), s.jetStream()
	for ; ; time.Sleep(testbus.Tick) {
		stream, err := js.Stream(ctx, name)
		require.NoError(s.t, err, "%s should come to hold %d messages", name, n)
		if stream.CachedInfo().State.Msgs == n {
			return
		}
	}
}

// sideBySide runs subtests that mostly wait all at once, whatever the number of processors.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
