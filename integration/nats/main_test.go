// Package nats_test runs the NATS transport against real servers and processes that get killed.
package nats_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprisebus/reprise/integration/crashloop"
	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

// shared holds one server, for the tests that do it no harm.
var shared struct {
	sync.Mutex
	server *rig.NATS
}

func TestMain(m *testing.M) {
	ledger.ServeIfConsumer()
	crashloop.ServeIfChild()
	serveIfWorker()
	code := m.Run()
	if shared.server != nil {
		shared.server.Close()
	}
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// sharedServer starts the shared server on first use.
func sharedServer(t testing.TB) *rig.NATS {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server, err := rig.StartNATS(t.Context(), rig.NATSConfig{})
		require.NoError(t, err)
		shared.server = server
	}
	return shared.server
}
