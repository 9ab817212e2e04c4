package sql_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestNoAcceptedMessageIsLostOnSQLite(t *testing.T) {
	cfg := sqliteUnderFaults(t)
	cfg.Messages, cfg.Rounds = 1000, 3 // With no limit on the rate, a killed consumer holds messages.
	ledger.Check(t, cfg)
}

func TestNoAcceptedMessageIsLostOnPostgres(t *testing.T) {
	cfg := postgresUnderFaults(t)
	cfg.Messages = 3000
	ledger.Check(t, cfg)
}

func sqliteUnderFaults(t *testing.T) ledger.Config {
	return ledger.Config{URL: fileURL(t) + "?lease=2s", Faults: []ledger.Fault{ledger.KillConsumer()}}
}

func postgresUnderFaults(t *testing.T) ledger.Config {
	t.Helper()
	server := rig.NewPostgres(t, rig.PostgresConfig{})
	link := rig.NewProxy(t, server.Addr())
	return ledger.Config{URL: link.URL(server.URL()) + "?lease=2s", Faults: []ledger.Fault{
		ledger.KillConsumer(),
		ledger.CutLinks(link),
		ledger.KillServer(server),
		ledger.RestartServer(server),
	}}
}
