package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheStoryIsTheSameOnEveryTransport(t *testing.T) {
	for name, url := range map[string]string{
		"memory": "memory://",
		"sqlite": "sqlite://" + filepath.Join(t.TempDir(), "bus.db"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			var out strings.Builder
			require.NoError(t, run(ctx, &out, url))

			answers, times := map[string][]string{}, map[string][]time.Duration{}
			for line := range strings.Lines(out.String()) {
				words := strings.Fields(line) // time, customer, event, status
				at, err := time.ParseDuration(words[0])
				require.NoError(t, err)
				answers[words[1]] = append(answers[words[1]], words[2]+" "+words[3])
				times[words[1]] = append(times[words[1]], at)
			}
			require.Equal(t, map[string][]string{
				"acme": {"invoice.sent 200", "invoice.paid 200"},
				"bolt": {"invoice.sent 429", "invoice.sent 200", "invoice.paid 200"},
				"cogs": {"invoice.sent 503", "invoice.sent 200", "invoice.paid 200"},
				"dune": {"invoice.sent 502", "invoice.sent 502", "invoice.sent 200", "invoice.paid 200"},
			}, answers)

			// Times are printed to a tenth of a second. The schedule alone would wait 1 s.
			assert.GreaterOrEqual(t, times["bolt"][1]-times["bolt"][0], 1900*time.Millisecond)
			assert.GreaterOrEqual(t, times["cogs"][1], 1900*time.Millisecond)
		})
	}
}
