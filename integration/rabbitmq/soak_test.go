//go:build soak

package rabbitmq_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestSoakAMillionQueuedLeaveTheConsumersMemoryFlat(t *testing.T) {
	consumeBacklog(t, 1_000_000, 256)
}

func TestSoakNoneOfAMillionIsLostOnOneNode(t *testing.T) {
	soakLedger(t, nodeUnderFaults(t))
}

func TestSoakNoneOfAMillionIsLostOnACluster(t *testing.T) {
	cluster := rig.NewCluster(t, rig.RabbitConfig{}, 3)
	linkedURL, faults := behindLinks(t, cluster.Nodes...)
	soakLedger(t, ledger.Config{URL: linkedURL, Faults: append(faults, clusterFaults(cluster)...)})
}

// soakLedger runs a million messages through at least fifty faults, or the percentage of both that
// REPRISE_SOAK_PERCENT gives.
func soakLedger(t *testing.T, cfg ledger.Config) {
	t.Helper()
	percent := 100
	if text := os.Getenv("REPRISE_SOAK_PERCENT"); text != "" {
		var err error
		percent, err = strconv.Atoi(text)
		require.NoError(t, err)
	}
	faults := 50 * percent / 100
	cfg.Messages, cfg.Rounds = 1_000_000*percent/100, (faults+len(cfg.Faults)-1)/len(cfg.Faults)
	runLedger(t, cfg)
}
