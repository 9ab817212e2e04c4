package middleware_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

func delaysOf(s middleware.Schedule) (delays []time.Duration) {
	for retry := 1; ; retry++ {
		delay, ok := s(retry)
		if !ok {
			return delays
		}
		delays = append(delays, delay)
	}
}

func seconds(counts ...float64) (delays []time.Duration) {
	for _, n := range counts {
		delays = append(delays, time.Duration(n*float64(time.Second)))
	}
	return delays
}

// doubling has backoff's default limit of 15 minutes on the elapsed time.
func doubling(first time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff {
		return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMultiplier(2),
			backoff.WithRandomizationFactor(0), backoff.WithMaxInterval(time.Hour))
	}
}

func TestEachScheduleGivesExactlyItsDelays(t *testing.T) {
	twice := func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second), 2) }
	for name, tt := range map[string]struct {
		schedule middleware.Schedule
		want     []time.Duration
	}{
		"Delays":                        {middleware.Delays(seconds(4, 0, 1)...), seconds(4, 0, 1)},
		"no Delays":                     {middleware.Delays(), nil},
		"Exponential":                   {middleware.Exponential(time.Second, 1.5, 0, 4), seconds(1, 1.5, 2.25, 3.375)},
		"Exponential up to a limit":     {middleware.Exponential(time.Second, 2, 5*time.Second, 5), seconds(1, 2, 4, 5, 5)},
		"Quadratic":                     {middleware.Quadratic(time.Second, 4), seconds(1, 4, 9, 16)},
		"fewer than no retries":         {middleware.Quadratic(time.Second, -1), nil},
		"FromBackOff":                   {middleware.FromBackOff(doubling(time.Second), 3), seconds(1, 2, 4)},
		"FromBackOff that stops itself": {middleware.FromBackOff(twice, 5), seconds(1, 1)},
		"FromBackOff with long delays":  {middleware.FromBackOff(doubling(10*time.Minute), 4), seconds(600, 1200, 2400, 3600)},
		"no Jitter":                     {middleware.Quadratic(time.Second, 2).Jitter(0), seconds(1, 4)},
		"less than no Jitter":           {middleware.Quadratic(time.Second, 2).Jitter(-1), seconds(1, 4)},
	} {
		assert.Equal(t, tt.want, delaysOf(tt.schedule), name)
		assert.Equal(t, tt.want, delaysOf(tt.schedule), "%s keeps no state", name)
		_, ok := tt.schedule(0)
		assert.False(t, ok, "%s has no retry 0", name)
	}
}

func TestDelaysKeepsItsOwnCopy(t *testing.T) {
	given := seconds(1, 2)
	schedule := middleware.Delays(given...)
	clear(given)
	assert.Equal(t, seconds(1, 2), delaysOf(schedule))
}

func TestGrowingSchedulesNeverShrinkOrOverflow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "unit"))
		multiplier := rapid.Float64Range(1.01, 1000).Draw(t, "multiplier")
		retries := rapid.IntRange(1, 2000).Draw(t, "retries")

		for _, s := range []middleware.Schedule{middleware.Exponential(unit, multiplier, 0, retries), middleware.Quadratic(unit, retries)} {
			delays := delaysOf(s)
			require.Len(t, delays, retries)
			require.True(t, slices.IsSorted(delays))
			require.GreaterOrEqual(t, delays[0], time.Duration(0))
			require.LessOrEqual(t, delays[retries-1], bus.MaxDelay)
		}
	})
}

func TestJitterStaysWithinItsFractionAndKeepsTheNumberOfRetries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := time.Duration(rapid.Int64Range(0, int64(bus.MaxDelay)).Draw(t, "delay"))
		fraction := rapid.Float64Range(0, 3).Draw(t, "fraction")
		const rounding = 64 // nanoseconds, in a float64 of three years

		delays := delaysOf(middleware.Delays(delay, delay, delay).Jitter(fraction))
		require.Len(t, delays, 3)
		for _, got := range delays {
			require.InDelta(t, delay, got, min(fraction, 1)*float64(delay)+rounding)
			require.LessOrEqual(t, got, bus.MaxDelay)
		}
	})
}

func TestJitterSpreadsEvenlyInBothDirections(t *testing.T) {
	schedule := middleware.Delays(4 * time.Second).Jitter(0.5)
	bySecond := map[int]int{}
	for range 4000 {
		delay, _ := schedule(1)
		bySecond[int(delay/time.Second)]++
	}
	for second := 2; second < 6; second++ {
		assert.InDelta(t, 1000, bySecond[second], 300, "second %d", second) // eleven standard deviations
	}
}
