package bus_test

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

func TestInfoIsZeroOutsideAHandler(t *testing.T) {
	assert.Zero(t, bus.InfoFrom(t.Context()))
	info := bus.Info{Topic: "order.placed", Group: "billing", Attempt: 2}
	assert.Equal(t, info, bus.InfoFrom(bus.NewContext(t.Context(), info, nil)))
}

func TestTheHistoryKeepsTheFirstFailureAndTheLatest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		failures := rapid.IntRange(1, 5*bus.MaxHistory).Draw(t, "failures")
		var info bus.Info
		for info.Attempt = 1; info.Attempt <= failures; info.Attempt++ {
			info = info.WithFailure(errDeclined)
		}

		require.Len(t, info.History, min(failures, bus.MaxHistory))
		require.Equal(t, 1, info.History[0].Attempt)
		latest := info.History[1:]
		for i, failure := range latest {
			require.Equal(t, failures-len(latest)+1+i, failure.Attempt)
		}
	})
}

func TestAddingAFailureLeavesOtherHistoriesAlone(t *testing.T) {
	var shared bus.Info
	for range 2 * bus.MaxHistory {
		one := shared.WithFailure(errors.New("one"))
		shared = shared.WithFailure(errors.New("other"))
		assert.Equal(t, "one", one.History[len(one.History)-1].Error)
	}
}

func recorded(text string) string {
	return bus.Info{}.WithFailure(errors.New(text)).History[0].Error
}

func TestAnyErrorIsRecordedAsShortValidText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
		text := recorded(strings.Repeat(piece.Draw(t, "piece"), rapid.IntRange(1, bus.MaxErrorBytes).Draw(t, "times")))

		require.LessOrEqual(t, len(text), bus.MaxErrorBytes)
		require.True(t, utf8.ValidString(text))
		require.NotContains(t, text, "\x00")
	})
}

func TestOnlyAnErrorPastTheLimitIsCut(t *testing.T) {
	longest := strings.Repeat("é\n\t", bus.MaxErrorBytes/4)
	assert.Equal(t, longest, recorded(longest))
	assert.Equal(t, longest[:bus.MaxErrorBytes-4]+"…", recorded(longest+"!"), "cut between characters")
}
