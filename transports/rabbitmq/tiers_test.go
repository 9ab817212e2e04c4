package rabbitmq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

func TestEachNonZeroDigitIsOneTier(t *testing.T) {
	const ms = time.Millisecond
	for delay, want := range map[time.Duration][]time.Duration{
		-time.Second:    nil,
		0:               nil,
		1:               {10 * ms},
		4 * time.Second: {4000 * ms},
		2350 * ms:       {2000 * ms, 300 * ms, 50 * ms},
		2991 * ms:       {3000 * ms},
		time.Hour + ms:  {3_000_000 * ms, 600_000 * ms, 1000 * ms},
	} {
		assert.Equal(t, want, Tiers(delay), "delay %v", delay)
	}
}

func TestTiersAddUpToTheDelayWithinTheRounding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Shifting spreads the delays over every order of magnitude.
		delay := time.Duration(rapid.Int64Range(0, int64(bus.MaxDelay)).Draw(t, "delay") >> rapid.IntRange(0, 40).Draw(t, "shift"))
		var total time.Duration
		above := levels
		for _, tier := range cascade(delay) {
			require.Less(t, tier.level, above, "a tier leads only to lower levels")
			require.Contains(t, allTiers(), tier)
			total, above = total+tier.ttl(), tier.level
		}
		require.GreaterOrEqual(t, total, delay)
		inTicks := (delay + tick - 1).Truncate(tick)
		if extra := total - inTicks; extra != 0 {
			require.Less(t, extra, min(delay/100, time.Second))
		}
	})
}

func TestTheLongestDelayFitsTheBrokersLongestTTL(t *testing.T) {
	longest := cascade(bus.MaxDelay)[0]
	assert.Less(t, longest.level, levels)
	assert.Less(t, longest.ttl(), 10*365*24*time.Hour)
}
