package sql_test

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/ledger"
	"github.com/reprisebus/reprise/integration/rig"
)

func TestNoAcceptedMessageIsLostOnSQLite(t *testing.T) {
	cfg := sqliteUnderFaults(t)
	cfg.Messages, cfg.Rounds = 1000, 3 // With no limit on the rate, a killed consumer holds messages.
	runLedger(t, cfg)
}

func TestNoAcceptedMessageIsLostOnPostgres(t *testing.T) {
	cfg := postgresUnderFaults(t)
	cfg.Messages = 3000
	runLedger(t, cfg)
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
		{Name: "kill the server", Strike: func(ctx context.Context, _ *ledger.Scene) error {
			server.Kill()
			return server.Start(ctx)
		}},
		{Name: "restart the server", Strike: func(ctx context.Context, _ *ledger.Scene) error {
			if err := server.Stop(ctx); err != nil {
				return err
			}
			return server.Start(ctx)
		}},
	}}
}

// runLedger fails the test unless the book balances. REPRISE_SEED gives another order of faults.
func runLedger(t *testing.T, cfg ledger.Config) {
	t.Helper()
	cfg.Seed = uint64(setting(t, "REPRISE_SEED", 1))
	cfg.Progress = func(line string) { t.Log(line) }

	report, err := ledger.Run(t.Context(), cfg)
	t.Logf("\n%v", report)
	require.NoError(t, err)
	require.NoError(t, report.Err())
	assert.GreaterOrEqual(t, report.Accepted, cfg.Messages)
	assert.Positive(t, report.Dead)
	assert.Empty(t, report.Refusals, "Publish waits out an outage")
	// A message that was on trial during two faults is given up early. That must not be what balances the book.
	assert.LessOrEqual(t, report.DeadEarly, len(report.Recoveries))
}

func setting(t *testing.T, variable string, otherwise int) int {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	require.NoError(t, err, variable)
	return n
}
