//go:build soak

package sql_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/ledger"
)

func TestSoakNoneOfAMillionIsLostOnSQLite(t *testing.T)   { soakLedger(t, sqliteUnderFaults(t)) }
func TestSoakNoneOfAMillionIsLostOnPostgres(t *testing.T) { soakLedger(t, postgresUnderFaults(t)) }

// soakLedger runs a million messages through at least fifty faults, or the percentage of both that
// REPRISE_SOAK_PERCENT gives.
func soakLedger(t *testing.T, cfg ledger.Config) {
	t.Helper()
	percent := setting(t, "REPRISE_SOAK_PERCENT", 100)
	faults := 50 * percent / 100
	cfg.Messages, cfg.Rounds = 1_000_000*percent/100, (faults+len(cfg.Faults)-1)/len(cfg.Faults)
	runLedger(t, cfg)
}
