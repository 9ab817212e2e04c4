//go:build soak

package nats_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestSoakNoneOfAMillionIsLostOnOneServer(t *testing.T)  { soakLedger(t, serverUnderFaults(t)) }
func TestSoakNoneOfAMillionIsLostOnThreeNodes(t *testing.T) { soakLedger(t, clusterUnderFaults(t)) }

func TestSoakThreeNodesKeepTheContract(t *testing.T) {
	cluster := rig.NewNATSCluster(t, rig.NATSConfig{}, 3)
	transporttest.Run(t, contract(t, func(t testing.TB) *site { return clusterSite(t, cluster) }))
}

// soakLedger runs a million messages through at least fifty faults, or the percentage of both that
// REPRISE_SOAK_PERCENT gives.
func soakLedger(t *testing.T, cfg ledger.Config) {
	t.Helper()
	percent := setting(t, "REPRISE_SOAK_PERCENT", 100)
	faults := 50 * percent / 100
	cfg.Messages, cfg.Rounds = 1_000_000*percent/100, (faults+len(cfg.Faults)-1)/len(cfg.Faults)
	runLedger(t, cfg)
}
