package nats_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestNoAcceptedMessageIsLostOnOneServer(t *testing.T) {
	t.Parallel()
	cfg := serverUnderFaults(t)
	cfg.Messages, cfg.Rate = 2000, 500
	ledger.Check(t, cfg)
}

func TestNoAcceptedMessageIsLostWhenALeaderIsKilled(t *testing.T) {
	t.Parallel()
	cfg := clusterUnderFaults(t)
	cfg.Messages, cfg.Rate, cfg.Faults = 2000, 300, cfg.Faults[:2]
	ledger.Check(t, cfg)
}

func serverUnderFaults(t *testing.T) ledger.Config {
	t.Helper()
	server := rig.NewNATS(t, rig.NATSConfig{})
	link := rig.NewProxy(t, server.Addr())
	return ledger.Config{URL: link.URL(server.URL()) + "?lease=2s", Faults: []ledger.Fault{
		ledger.KillConsumer(),
		ledger.CutLinks(link),
		ledger.KillServer(server),
		ledger.RestartServer(server),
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
