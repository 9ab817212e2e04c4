// Package nats_test runs the NATS transport against real servers and processes that get killed.
package nats_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestMain(m *testing.M) {
	ledger.ServeIfConsumer()
	crashloop.ServeIfChild()
	testbus.ServeIfWorker(roles)
	rig.Main(m)
}
