// Package sql_test runs the SQL transports against a real PostgreSQL, real files and
// processes that get killed.
package sql_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

// roles are what a worker can do. Each reports to the test by printing lines.
var roles = map[string]func(context.Context, client) error{
	"open":     func(context.Context, client) error { return nil },
	"slow":     workSlowly,
	"Inbox":    countInInbox,
	"PgxInbox": countInPgxInbox,
}

func TestMain(m *testing.M) {
	ledger.ServeIfConsumer()
	crashloop.ServeIfChild()
	testbus.ServeIfWorker(roles)
	rig.Main(m)
}
