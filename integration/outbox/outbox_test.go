// Package outbox_test runs the outbox against a real broker, in a process that it kills.
package outbox_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

const (
	total = 100_000
	// patience is how long the test waits for something that must happen.
	patience = 4 * time.Minute
)

var warehouse = bus.Group{Name: "warehouse", Patterns: []string{"order.placed"}}

func TestEveryMessageSurvivesAStoppedBrokerAndAKilledSender(t *testing.T) {
	ctx := t.Context()
	program := buildSender(t)
	node := rig.NewRabbit(t, rig.RabbitConfig{})
	args := []string{"-broker", node.URL(), "-store", "sqlite://" + filepath.Join(t.TempDir(), "outbox.db") + "?lease=5s"}
	broker := connect(t, node)
	require.NoError(t, broker.Declare(ctx, warehouse))
	require.NoError(t, broker.Close(ctx))
	require.NoError(t, node.Stop(ctx))

	// The first sender accepts everything with no broker, and is killed.
	began := time.Now()
	first := startSender(t, program, append(args, "-n", strconv.Itoa(total))...)
	first.await(t, "all to be accepted", func(r report) bool { return r.Accepted == total })
	t.Logf("accepted %.0f messages a second", total/time.Since(began).Seconds())
	first.await(t, "a second failure", func(r report) bool { return r.Failures >= 2 })
	first.kill()
	assertOutage(t, node, first.events())

	// The second sees the broker return, and is killed with sends under way.
	second := startSender(t, program, args...)
	second.await(t, "a failure", func(r report) bool { return r.Outage })
	require.NoError(t, node.Start(ctx))
	began = time.Now()
	second.await(t, "the recovery", func(r report) bool { return r.Recovered })
	t.Logf("flowing %v after the broker's return", time.Since(began).Round(time.Millisecond))
	awaitQueued(t, node, total/10)
	second.kill()
	events := second.events()
	answer := slices.IndexFunc(events, func(r report) bool { return !r.Outage }) // A queue that is starting may refuse.
	assertOutage(t, node, events[:answer])
	recovery := slices.IndexFunc(events, func(r report) bool { return r.Recovered })
	assert.Equal(t, events[recovery-1].Failures, events[recovery].Failures)

	// The third sends the rest.
	began, before := time.Now(), awaitQueued(t, node, 0)
	startSender(t, program, args...)
	after := awaitQueued(t, node, total)
	t.Logf("forwarded %.0f messages a second", float64(after-before)/time.Since(began).Seconds())
	t.Logf("%d duplicates", receiveAll(t, connect(t, node)))
}

func connect(t *testing.T, node *rig.Rabbit) bus.Transport {
	t.Helper()
	broker, err := rabbitmq.New(t.Context(), node.URL(), rabbitmq.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = broker.Close(context.WithoutCancel(t.Context())) })
	return broker
}

// assertOutage checks that the events tell of one outage, whose failures count up from 1.
func assertOutage(t *testing.T, node *rig.Rabbit, events []report) {
	t.Helper()
	require.NotEmpty(t, events)
	failures := 0
	for _, e := range events {
		require.True(t, e.Outage && !e.Last && e.Error != "" && e.ID != "", "%+v", e)
		require.Contains(t, e.Endpoint, node.Addr())
		require.NotContains(t, e.Endpoint+e.Error, "guest:guest")
		require.Contains(t, []int{max(failures, 1), failures + 1}, e.Failures)
		failures = e.Failures
	}
}

// awaitQueued waits for the broker to hold at least n messages, and returns how many it does.
func awaitQueued(t *testing.T, node *rig.Rabbit, n int) (queued int) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		queues, err := node.Queues(t.Context(), rig.VHostOf(node.URL()))
		require.NoError(c, err)
		queued = 0
		for _, q := range queues {
			queued += q.Ready
		}
		assert.GreaterOrEqual(c, queued, n)
	}, patience, 250*time.Millisecond)
	return queued
}

// receiveAll checks that every message arrives, and for the first time in its key's order.
func receiveAll(t *testing.T, broker bus.Transport) (duplicates int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	consumer, err := broker.Consume(ctx, warehouse, bus.ConsumeOptions{Concurrency: 256})
	require.NoError(t, err)

	seen, latest := map[int]bool{}, map[string]int{}
	for len(seen) < total {
		d, err := consumer.Next(ctx)
		require.NoError(t, err, "%d of %d arrived", len(seen), total)
		key := bus.KeyOf(d.Message())
		n, err := strconv.Atoi(d.Message().UUID)
		require.NoError(t, err)
		d.Ack()
		if seen[n] {
			duplicates++
			continue
		}
		require.GreaterOrEqual(t, n, latest[key], "the order of key %s", key)
		seen[n], latest[key] = true, n
	}
	return duplicates
}
