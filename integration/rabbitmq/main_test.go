// Package rabbitmq_test runs the RabbitMQ transport against real brokers.
package rabbitmq_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

// shared holds one node of each version, for the tests that do it no harm.
var shared struct {
	sync.Mutex
	nodes map[string]*rig.Rabbit
}

func TestMain(m *testing.M) {
	ledger.ServeIfConsumer()
	shared.nodes = map[string]*rig.Rabbit{}
	code := m.Run()
	for _, node := range shared.nodes {
		node.Close()
	}
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func versions(t testing.TB) []string {
	t.Helper()
	all, err := rig.RabbitVersions()
	require.NoError(t, err)
	return all
}

// sharedNode returns the shared node of a version, and starts it on first use.
func sharedNode(t testing.TB, version string) *rig.Rabbit {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.nodes[version] == nil {
		node, err := rig.StartRabbit(context.WithoutCancel(t.Context()), rig.RabbitConfig{Version: version, Management: true})
		require.NoError(t, err)
		shared.nodes[version] = node
	}
	return shared.nodes[version]
}

// onMain gives a parallel test a virtual host on the main version.
func onMain(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return newSite(t, sharedNode(t, versions(t)[0]))
}

// onEachVersion runs a parallel test once for each version of the broker.
func onEachVersion(t *testing.T, test func(t *testing.T, s *site)) {
	t.Helper()
	t.Parallel()
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, sharedNode(t, version)))
		})
	}
}
