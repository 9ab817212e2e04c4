package sql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/integration/testbus"
)

func TestTheOrdersExampleRunsUnchanged(t *testing.T) {
	// Not yet in parallel: the compiler would starve the tests that have short leases.
	runOrders := testbus.OrdersExample(t)
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		runOrders(t, url)
		assert.Zero(t, number(t, openDB(t, url), "SELECT count(*) FROM reprise_messages"))
	})
}
