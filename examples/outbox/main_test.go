package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSavedOrdersSurviveTheOutageAndOneRolledBackIsNeverShipped(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, "memory://"))

	assert.Regexp(t, "(?s)"+strings.Join([]string{
		"ships order 1", "goes down", "order 3 is rolled back", "order 5 is saved", "is back",
		"ships order 2", "ships order 4", "ships order 5", "all 4 saved orders are shipped",
	}, ".*"), out.String())
	assert.Regexp(t, "(?s)failure 2 to reach the broker.*is back.*reaches the broker again", out.String())
	assert.NotContains(t, out.String(), "ships order 3")
}
