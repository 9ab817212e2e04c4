package builtin_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestTheDocsTableSaysWhatTheSuiteChecks(t *testing.T) {
	page, err := os.ReadFile("../../docs/transports.md")
	require.NoError(t, err)
	lines := strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), "\n")

	assert.Contains(t, lines, row("", func(transport builtin.Transport) string { return transport.Name }))
	for _, feature := range transporttest.Features() {
		assert.Contains(t, lines, row(string(feature), func(transport builtin.Transport) string {
			if slices.Contains(transport.Lacks, feature) {
				return "no"
			}
			return "yes"
		}))
	}
}

func row(title string, cell func(builtin.Transport) string) string {
	cells := []string{title}
	for _, transport := range builtin.All() {
		cells = append(cells, cell(transport))
	}
	return "| " + strings.Join(cells, " | ") + " |"
}
