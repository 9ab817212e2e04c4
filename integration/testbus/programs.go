package testbus

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Build compiles the program in a directory, without the race detector, and returns its path.
// Call it before t.Parallel where the compiler would starve tests that have short leases.
func Build(t *testing.T, dir string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), filepath.Base(dir))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-C", dir, "-buildvcs=false", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// OrdersExample builds the orders example. The result runs it on a transport and checks its story.
func OrdersExample(t *testing.T) (run func(t *testing.T, url string)) {
	t.Helper()
	program := Build(t, "../../examples/orders")
	return func(t *testing.T, url string) {
		t.Helper()
		orders := exec.CommandContext(Patient(t), program)
		orders.Env = append(os.Environ(), "REPRISE_URL="+url)
		out, err := orders.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), "finds a dead letter on demo.order.placed after 4 attempts")
		assert.Contains(t, string(out), "all 5 orders are charged and confirmed")
		assert.Equal(t, 5, strings.Count(string(out), "confirmation sent"))
	}
}
