package nats_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/testbus"
)

func TestTheOrdersExampleRunsUnchanged(t *testing.T) {
	// Not yet in parallel: the compiler would starve the tests that have short leases.
	runOrders := testbus.OrdersExample(t)
	t.Parallel()
	s := sharedSite(t)
	runOrders(t, s.url)
	s.awaitStored(s.mainStream(), 0)
}
