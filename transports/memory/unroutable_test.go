package memory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

func TestTheURLChoosesToParkOrDropWhatNoGroupTakes(t *testing.T) {
	for policy, want := range map[string]int{"park": 1, "drop": 0} {
		transport, err := bus.Open(t.Context(), "memory://?unroutable="+policy)
		require.NoError(t, err)
		require.NoError(t, transport.Publish(t.Context(), "order.placed", bus.NewMessage(nil)))
		parked, err := transport.DeleteDeadLetters(t.Context(), bus.Parked, bus.ByTopic("order.placed"))
		require.NoError(t, err)
		assert.Equal(t, want, parked, policy)
	}
	_, err := bus.Open(t.Context(), "memory://?unroutable=ignore")
	require.ErrorContains(t, err, "error, park or drop")
}
