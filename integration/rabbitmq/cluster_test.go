package rabbitmq_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/semver"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

func TestNoAcceptedMessageIsLostOnACluster(t *testing.T) {
	cluster := rig.NewCluster(t, rig.RabbitConfig{}, 3)
	linkedURL, _ := behindLinks(t, cluster.Nodes...)
	ledger.Check(t, ledger.Config{URL: linkedURL, MayRefuse: true, Messages: 2000, Rate: 300, Faults: clusterFaults(cluster)})
}

func clusterFaults(cluster *rig.Cluster) []ledger.Fault {
	// The bus has to recover while the node is still down.
	killLeader := func(name, queue string) ledger.Fault {
		return ledger.Fault{Name: name, Mend: cluster.Start, Strike: func(ctx context.Context, _ *ledger.Scene) error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			leader, err := cluster.Leader(ctx, "/", queue)
			if err == nil {
				leader.Kill()
			}
			return err
		}}
	}
	restart := func(ctx context.Context, s *ledger.Scene, node *rig.Rabbit) error {
		stopping, cancel := context.WithTimeout(ctx, 2*patience)
		defer cancel()
		if err := node.Stop(stopping); err != nil {
			return err
		}
		if err := s.AwaitFlow(ctx); err != nil {
			return fmt.Errorf("without %s: %w", node.Name(), err)
		}
		return cluster.Start(ctx)
	}
	return []ledger.Fault{
		killLeader("kill the work queue's leader", ledger.Group),
		killLeader("kill a tier's leader", tierQueueOf(ledger.FirstDelay)),
		{Name: "rolling restart", Strike: func(ctx context.Context, s *ledger.Scene) error {
			for _, node := range cluster.Nodes {
				if err := restart(ctx, s, node); err != nil {
					return err
				}
			}
			return nil
		}},
	}
}

// tierQueueOf names the first tier of a delay.
func tierQueueOf(delay time.Duration) string {
	return fmt.Sprint("reprise.delay.v1.", rabbitmq.Tiers(delay)[0].Milliseconds())
}

// The two promises share a cluster and an outage, which is what takes the time.
func TestWhileANodeIsDown(t *testing.T) {
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) {
			cluster := rig.NewCluster(t, rig.RabbitConfig{Version: version}, 3)
			if t.Run("its classic queue delays no other group's retries", func(t *testing.T) { loseAClassicQueue(t, cluster) }) {
				t.Run("a new tier counts it in and gets a replica when it returns", func(t *testing.T) { declareATierWithoutANode(t, cluster) })
			}
		})
	}
}

func siteOn(t *testing.T, node *rig.Rabbit) *site { return &site{t: t, node: node, url: node.URL()} }

// loseAClassicQueue leaves the last node down.
func loseAClassicQueue(t *testing.T, cluster *rig.Cluster) {
	const (
		delay = 3 * time.Second
		count = 100 // well over the 32 that would freeze the tier
	)
	s, doomed := siteOn(t, cluster.Nodes[0]), cluster.Nodes[2]
	cfg := rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"fragile": {Topology: &wamqp.Config{
		Queue: wamqp.QueueConfig{GenerateName: wamqp.GenerateQueueNameConstant("own"), Durable: true, Arguments: amqp.Table{"x-queue-type": "classic"}},
	}}}}
	// A classic queue lives on the node that it is first declared on.
	_, err := siteOn(t, doomed).channel().QueueDeclare("own", true, false, false, false, amqp.Table{"x-queue-type": "classic"})
	require.NoError(t, err)
	home, err := doomed.Eval(t.Context(), `{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"own">>)), node(amqqueue:get_pid(Q))`)
	require.NoError(t, err)
	require.Equal(t, doomed.Name(), home)

	tr := s.open(cfg)
	var fragile, sound spy
	consume := func(group string, calls *spy) (stop func()) {
		return s.serve(tr, func(r *router.Router) {
			r.Use(middleware.Retry(middleware.Delays(delay, delay, delay)))
			r.Handle(group, group, calls.handler(failUntil(2)))
		})
	}
	consume("sound", &sound)
	stop := consume("fragile", &fragile)
	s.publish(tr, "fragile", count)
	fragile.await(t, count)
	stop()
	require.NoError(t, doomed.SyncDeclarations(t.Context()))
	doomed.Kill()

	// These wait in the same tier, behind the others. If it froze, it would until the node is back.
	s.publish(tr, "sound", count)
	var latest time.Duration
	for _, c := range sound.await(t, 2*count) {
		if c.Attempt == 2 {
			latest = max(latest, c.at.Sub(c.Due))
		}
	}
	t.Logf("the latest retry was %v late", latest)
	assert.Less(t, latest, 20*time.Second)

	waiting, err := s.channel().QueueDeclarePassive("fragile.retry", true, false, false, false, nil)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, waiting.Messages+len(fragile.seen())-count, count, "its group's retries are kept")
}

// declareATierWithoutANode starts with the last node down.
func declareATierWithoutANode(t *testing.T, cluster *rig.Cluster) {
	const delay = 700 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	defer cancel()
	first, late, tier := cluster.Nodes[0], cluster.Nodes[2], tierQueueOf(delay)
	s := siteOn(t, cluster.Nodes[1])
	tr := s.open(rabbitmq.Config{})
	var calls spy
	s.serve(tr, func(r *router.Router) { r.Handle("reminders", "reminder", calls.handler(nil)) })
	schedule := func(id string) (await func()) {
		msg := numbered(1)[0]
		msg.UUID = id
		require.EventuallyWithT(t, func(t *assert.CollectT) { // The broker may refuse during an election.
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			assert.NoError(t, tr.PublishAfter(ctx, delay, "reminder", msg))
		}, patience, 100*time.Millisecond, id)
		return func() {
			require.Eventually(t, func() bool {
				return slices.ContainsFunc(calls.seen(), func(c call) bool { return c.msg.UUID == id })
			}, patience, 10*time.Millisecond, id)
		}
	}
	passesThrough := func(id string) { schedule(id)() }

	require.False(t, late.Running())
	passesThrough("on two nodes")
	members, err := cluster.Members(ctx, "/", tier)
	require.NoError(t, err)
	assert.Len(t, members, 3)

	// Without the first node, the tier has a majority only if the late one has its replica.
	require.NoError(t, cluster.Start(ctx))
	first.Kill()
	passesThrough("with the late replica in the majority")

	require.NoError(t, cluster.MoveLeader(ctx, "/", tier, late))
	if semver.Compare("v"+late.Version(), "v3.12.11") < 0 {
		// These versions start a late replica without the setting by which a queue talks to its
		// dead-letter worker. While that replica leads, the tier keeps its messages and lets none out.
		// Another restart of the node puts it right for good.
		await := schedule("held until the restart")
		require.NoError(t, late.Stop(ctx))
		require.NoError(t, late.Start(ctx))
		await()
		require.NoError(t, cluster.MoveLeader(ctx, "/", tier, late))
	}
	passesThrough("with the late replica leading")
}
