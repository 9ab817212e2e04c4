// Package rabbitmq_test runs the RabbitMQ transport against real brokers.
package rabbitmq_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestMain(m *testing.M) {
	ledger.ServeIfConsumer()
	rig.Main(m)
}

func versions(t testing.TB) []string {
	t.Helper()
	all, err := rig.RabbitVersions()
	require.NoError(t, err)
	return all
}

// onMain gives a parallel test a virtual host on the main version.
func onMain(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return newSite(t, rig.SharedRabbit(t, versions(t)[0]))
}

// onEachVersion runs a parallel test once for each version of the broker.
func onEachVersion(t *testing.T, test func(t *testing.T, s *site)) {
	t.Helper()
	t.Parallel()
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, rig.SharedRabbit(t, version)))
		})
	}
}
