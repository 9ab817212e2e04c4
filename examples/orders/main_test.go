package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimelineShowsRetriesADeadLetterAndItsReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out, "memory://", 5))
		for _, line := range []string{
			"0.00s  demo-billing  order 5, attempt 1: account is locked; retry in 1s",
			"1.00s  demo-billing  order 2, attempt 2: charged",
			"3.00s  demo-billing  order 5, attempt 3: account is locked; retry in 4s",
			"7.00s  demo-billing  order 5, attempt 4: account is locked; giving up",
			"finds a dead letter on demo.order.placed after 4 attempts: account is locked",
			"demo-billing  order 5, attempt 1: charged",
			"all 5 orders are charged and confirmed",
		} {
			assert.Contains(t, out.String(), line)
		}
		assert.Equal(t, 5, strings.Count(out.String(), "confirmation sent"))
	})
}

func TestAnyNumberOfOrdersIsSeenThrough(t *testing.T) {
	for _, orders := range []int{1, 2, 4, 1200} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			require.NoError(t, run(t.Context(), &out, "memory://", orders))
			assert.Contains(t, out.String(), "orders are charged and confirmed")
			assert.Equal(t, orders > toldOrders, strings.Contains(out.String(), "orders a second"))
		})
	}
}
