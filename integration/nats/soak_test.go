//go:build soak

package nats_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestSoakNoneOfAMillionIsLostOnOneServer(t *testing.T)  { ledger.Soak(t, serverUnderFaults(t)) }
func TestSoakNoneOfAMillionIsLostOnThreeNodes(t *testing.T) { ledger.Soak(t, clusterUnderFaults(t)) }

func TestSoakThreeNodesKeepTheContract(t *testing.T) {
	cluster := rig.NewNATSCluster(t, rig.NATSConfig{}, 3)
	transporttest.Run(t, contract(t, func(t testing.TB) *site { return clusterSite(t, cluster) }))
}
