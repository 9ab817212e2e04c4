package ledger

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Check fails the test unless the book balances. REPRISE_SEED gives another order of faults.
func Check(t *testing.T, cfg Config) {
	t.Helper()
	cfg.Seed = uint64(setting(t, "REPRISE_SEED", 1))
	cfg.Progress = func(line string) { t.Log(line) }

	report, err := Run(t.Context(), cfg)
	t.Logf("\n%v", report)
	require.NoError(t, err)
	require.NoError(t, report.Err())
	assert.GreaterOrEqual(t, report.Accepted, cfg.Messages)
	assert.Positive(t, report.Dead)
	if !cfg.MayRefuse {
		assert.Empty(t, report.Refusals, "Publish waits out an outage")
	}
	// A message that was on trial during two faults is given up early. That must not be what balances the book.
	assert.LessOrEqual(t, report.DeadEarly, len(report.Recoveries))
}

// Soak runs a million messages through at least fifty faults, or the percentage of both that
// REPRISE_SOAK_PERCENT gives.
func Soak(t *testing.T, cfg Config) {
	t.Helper()
	percent := setting(t, "REPRISE_SOAK_PERCENT", 100)
	faults := 50 * percent / 100
	cfg.Messages, cfg.Rounds = 1_000_000*percent/100, (faults+len(cfg.Faults)-1)/len(cfg.Faults)
	Check(t, cfg)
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
