package rabbitmq_test

import (
	"context"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestNoAcceptedMessageIsLostOnOneNode(t *testing.T) {
	cfg := nodeUnderFaults(t)
	cfg.Messages, cfg.Rate = 3000, 1000
	ledger.Check(t, cfg)
}

func TestTheLedgerNoticesMessagesThatVanish(t *testing.T) {
	s := onMain(t)
	ch := s.channel()
	require.NoError(t, ch.Qos(1, 0, false))
	var removed []string
	remove := ledger.Fault{Name: "remove messages", Strike: func(ctx context.Context, _ *ledger.Scene) error {
		deliveries, err := ch.ConsumeWithContext(ctx, ledger.Group, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for d := range deliveries {
			if len(removed) == 5 { // The sixth has come, so the broker has the fifth ack.
				break
			}
			id, _ := d.Headers["_watermill_message_uuid"].(string)
			removed = append(removed, id)
			if err := d.Ack(false); err != nil {
				return err
			}
		}
		return ch.Close()
	}}

	report, err := ledger.Run(t.Context(), ledger.Config{URL: s.url, Rate: 200, Faults: []ledger.Fault{remove}, Patience: 2 * time.Second})
	require.ErrorIs(t, err, ledger.ErrMissing)
	require.ErrorContains(t, report.Err(), "lost")
	assert.Len(t, removed, 5)
	assert.Subset(t, report.Lost, removed) // With so little patience, a slow message may be there too.
}

// nodeUnderFaults starts a node, and describes a run with every fault that one node can have.
func nodeUnderFaults(t *testing.T) ledger.Config {
	t.Helper()
	node := rig.NewRabbit(t, rig.RabbitConfig{})
	linkedURL, faults := behindLinks(t, node)
	return ledger.Config{URL: linkedURL, MayRefuse: true, Faults: append(faults, ledger.Fault{
		Name: "kill the broker",
		Strike: func(ctx context.Context, _ *ledger.Scene) error {
			node.Kill()
			return node.Start(ctx)
		},
	})}
}

// behindLinks returns a URL that reaches the nodes through proxies, and the faults that spare the nodes.
func behindLinks(t *testing.T, nodes ...*rig.Rabbit) (string, []ledger.Fault) {
	t.Helper()
	const heartbeat = 2 // seconds
	var links []*rig.Proxy
	settings := url.Values{"heartbeat": {strconv.Itoa(heartbeat)}}
	for i, node := range nodes {
		links = append(links, rig.NewProxy(t, node.Addr()))
		if i > 0 {
			settings.Add("node", links[i].Addr())
		}
	}
	return links[0].URL(nodes[0].URL()) + "?" + settings.Encode(), []ledger.Fault{
		ledger.KillConsumer(),
		ledger.CutLinks(links...),
		ledger.StallLinks(2*heartbeat*time.Second, links...),
	}
}
