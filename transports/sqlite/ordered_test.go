package sqlite_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
)

func TestOneKeysBacklogDoesNotHoldUpAnother(t *testing.T) {
	const backlog = 1000
	transport := open(t, fileURL(t))
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "ledger", Patterns: []string{"paid"}, Ordered: true}))
	var msgs []*bus.Message
	for _, key := range append(slices.Repeat([]string{"busy"}, backlog), "other") {
		msgs = append(msgs, bus.NewMessage(nil))
		bus.SetKey(msgs[len(msgs)-1], key)
	}
	require.NoError(t, transport.Publish(t.Context(), "paid", msgs...))

	ctx, stop := context.WithCancel(t.Context())
	var mu sync.Mutex
	var keys []string
	r := router.New(transport)
	r.Handle("ledger", "paid", func(_ context.Context, msg *bus.Message) error {
		mu.Lock()
		defer mu.Unlock()
		if keys = append(keys, bus.KeyOf(msg)); bus.KeyOf(msg) == "other" {
			stop()
		}
		return nil
	}, router.Ordered())
	require.NoError(t, r.Run(ctx))
	assert.Less(t, slices.Index(keys, "other"), backlog/4)
}
