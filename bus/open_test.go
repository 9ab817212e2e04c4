package bus_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// echo fails with the URL that it was given.
func echo(_ context.Context, url string) (bus.Transport, error) { return nil, errors.New(url) }

func init() { bus.Register("echo", echo) }

func TestOpenForgivesSpaceAroundAURLAndCapitalsInItsScheme(t *testing.T) {
	_, err := bus.Open(t.Context(), " ECHO://Host/Path\n")
	assert.EqualError(t, err, "echo://Host/Path")
}

func TestAnUnknownSchemeIsAnsweredWithTheKnownOnes(t *testing.T) {
	_, err := bus.Open(t.Context(), "kafka://host")
	assert.ErrorContains(t, err, "no transport for kafka://")
	assert.ErrorContains(t, err, `"echo"`)
	assert.ErrorContains(t, err, "transports/all")
}

func TestOpenNeverRepeatsAPassword(t *testing.T) {
	for _, url := range []string{
		"kafka://user:hunter2@host", "user:hunter2@host", "://user:hunter2@host", "echo:/user:hunter2@host",
		"user:hunter2://@host", `"echo://user:hunter2@host"`, "host=db password=hunter2",
	} {
		_, err := bus.Open(t.Context(), url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestASchemeCannotBeRegisteredTwice(t *testing.T) {
	assert.PanicsWithValue(t, "bus: the scheme echo is registered twice", func() { bus.Register("echo", echo) })
}
