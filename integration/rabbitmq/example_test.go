package rabbitmq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/integration/testbus"
)

func TestTheOrdersExampleRunsTwiceOnOneBroker(t *testing.T) {
	s := onMain(t)
	runOrders := testbus.OrdersExample(t)
	runOrders(t, s.url)
	runOrders(t, s.url)
	s.awaitEmpty()
	assert.Len(t, s.tiers(), 3)
}
