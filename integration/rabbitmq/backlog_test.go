package rabbitmq_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/backlog"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// These tests are not parallel, because they measure the process's heap.
func TestABacklogLeavesTheConsumersMemoryFlat(t *testing.T) {
	consumeBacklog(t, 20_000, 4<<10)
}

func TestLargePayloadsDoNotFillAnOrderedGroupsWindowInMemory(t *testing.T) {
	backlog.RunLarge(t, newSite(t, rig.SharedRabbit(t, versions(t)[0])).open(rabbitmq.Config{}))
}

// consumeBacklog checks that the live heap stays far below the size of the backlog.
func consumeBacklog(t *testing.T, count, size int) {
	const heapLimit = 32 << 20
	require.Greater(t, count*size, 2*heapLimit, "the backlog must be too large to hide")

	s := newSite(t, rig.SharedRabbit(t, versions(t)[0]))
	publisher := s.open(rabbitmq.Config{})
	s.declare(publisher, "work", "job")
	batch := make([]*bus.Message, 1000)
	for range count / len(batch) {
		for i := range batch {
			batch[i] = bus.NewMessage(make([]byte, size))
		}
		require.NoError(t, publisher.Publish(t.Context(), "job", batch...))
	}
	require.NoError(t, publisher.Close(t.Context()))

	before := backlog.LiveHeap()
	var handled atomic.Int64
	var growth []int64 // in KiB, after each tenth
	s.serve(s.open(rabbitmq.Config{}), func(r *router.Router) {
		r.Handle("work", "job", func(context.Context, *bus.Message) error {
			if n := handled.Load() + 1; n%int64(count/10) == 0 {
				time.Sleep(300 * time.Millisecond) // An unbounded buffer would fill now.
				growth = append(growth, (backlog.LiveHeap()-before)>>10)
			}
			handled.Add(1)
			return nil
		}, router.Concurrency(1))
	})
	require.Eventually(t, func() bool { return handled.Load() == int64(count) }, 10*patience, 50*time.Millisecond)

	t.Logf("growth of the live heap in KiB, after each tenth of %d messages: %v", count, growth)
	for _, kib := range growth {
		assert.Less(t, kib<<10, int64(heapLimit))
	}
}
