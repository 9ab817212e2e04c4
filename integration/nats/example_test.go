package nats_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheOrdersExampleRunsUnchanged(t *testing.T) {
	// Not yet in parallel: the compiler would starve the tests that have short leases.
	program := filepath.Join(t.TempDir(), "orders")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./examples/orders").CombinedOutput()
	require.NoError(t, err, "%s", out)

	t.Parallel()
	s := sharedSite(t)
	orders := exec.CommandContext(patient(t), program)
	orders.Env = append(os.Environ(), "REPRISE_URL="+s.url)
	out, err = orders.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "finds a dead letter on order.placed after 4 attempts")
	assert.Contains(t, string(out), "all 5 orders are charged and confirmed")
	assert.Equal(t, 5, strings.Count(string(out), "confirmation sent"))
	s.awaitStored(s.mainStream(), 0)
}
