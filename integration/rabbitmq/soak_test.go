//go:build soak

package rabbitmq_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestSoakAMillionQueuedLeaveTheConsumersMemoryFlat(t *testing.T) {
	consumeBacklog(t, 1_000_000, 256)
}

func TestSoakNoneOfAMillionIsLostOnOneNode(t *testing.T) {
	ledger.Soak(t, nodeUnderFaults(t))
}

func TestSoakNoneOfAMillionIsLostOnACluster(t *testing.T) {
	cluster := rig.NewCluster(t, rig.RabbitConfig{}, 3)
	linkedURL, faults := behindLinks(t, cluster.Nodes...)
	ledger.Soak(t, ledger.Config{URL: linkedURL, MayRefuse: true, Faults: append(faults, clusterFaults(cluster)...)})
}
