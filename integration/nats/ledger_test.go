package nats_test

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestNoAcceptedMessageIsLostOnOneServer(t *testing.T) {
	t.Parallel()
	cfg := serverUnderFaults(t)
	cfg.Messages, cfg.Rate = 2000, 500
	runLedger(t, cfg)
}

func TestNoAcceptedMessageIsLostWhenALeaderIsKilled(t *testing.T) {
	t.Parallel()
	cfg := clusterUnderFaults(t)
	cfg.Messages, cfg.Rate, cfg.Faults = 2000, 300, cfg.Faults[:2]
	runLedger(t, cfg)
}

func serverUnderFaults(t *testing.T) ledger.Config {
	t.Helper()
	server := rig.NewNATS(t, rig.NATSConfig{})
	link := rig.NewProxy(t, server.Addr())
	return ledger.Config{URL: link.URL(server.URL()) + "?lease=2s", Faults: []ledger.Fault{
		ledger.KillConsumer(),
		ledger.CutLinks(link),
		{Name: "kill the server", Strike: func(ctx context.Context, _ *ledger.Scene) error {
			server.Kill()
			return server.Start(ctx)
		}},
		{Name: "restart the server", Strike: func(ctx context.Context, _ *ledger.Scene) error {
			if err := server.Stop(ctx); err != nil {
				return err
			}
			return server.Start(ctx)
		}},
	}}
}

// clusterUnderFaults leaves a killed leader down until the other two nodes have caught up without it.
func clusterUnderFaults(t *testing.T) ledger.Config {
	t.Helper()
	cluster := rig.NewNATSCluster(t, rig.NATSConfig{}, 3)
	s := clusterSite(t, cluster)
	kill := func(what string, leader func(context.Context) (*rig.NATS, error)) ledger.Fault {
		return ledger.Fault{Name: "kill the leader of " + what, Mend: cluster.Start, Strike: func(ctx context.Context, _ *ledger.Scene) error {
			node, err := leader(ctx)
			if err == nil {
				node.Kill()
			}
			return err
		}}
	}
	return ledger.Config{URL: s.url + "&lease=2s", Faults: []ledger.Fault{
		kill("the main stream", func(ctx context.Context) (*rig.NATS, error) { return cluster.StreamLeader(ctx, s.mainStream()) }),
		kill("the delay stream", func(ctx context.Context) (*rig.NATS, error) { return cluster.StreamLeader(ctx, s.delayStream()) }),
		kill("the group", func(ctx context.Context) (*rig.NATS, error) {
			return cluster.ConsumerLeader(ctx, s.mainStream(), ledger.Group)
		}),
		ledger.KillConsumer(),
		{Name: "kill every node", Strike: func(ctx context.Context, _ *ledger.Scene) error {
			for _, node := range cluster.Nodes {
				node.Kill()
			}
			return cluster.Start(ctx)
		}},
	}}
}

// runLedger fails the test unless the book balances. REPRISE_SEED gives another order of faults.
func runLedger(t *testing.T, cfg ledger.Config) {
	t.Helper()
	cfg.Seed = uint64(setting(t, "REPRISE_SEED", 1))
	cfg.Progress = func(line string) { t.Log(line) }

	report, err := ledger.Run(t.Context(), cfg)
	t.Logf("\n%v", report)
	require.NoError(t, err)
	require.NoError(t, report.Err())
	assert.GreaterOrEqual(t, report.Accepted, cfg.Messages)
	assert.Positive(t, report.Dead)
	assert.Empty(t, report.Refusals, "Publish waits out an outage")
	// A message that was on trial during two faults is given up early. That must not be what balances the book.
	assert.LessOrEqual(t, report.DeadEarly, len(report.Recoveries))
}

func setting(t *testing.T, variable string, otherwise int) int {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	require.NoError(t, err, variable)
	return n
}
