package rabbitmq

import (
	"strconv"
	"time"
)

// A delay is written in decimal digits, counted in ticks. Level 0 holds the
// last digit. Each digit other than zero is a tier: a queue whose TTL is the
// digit's worth, and which dead-letters into the level below.
const (
	tick   = 10 * time.Millisecond
	levels = 10 // enough for bus.MaxDelay; the longest TTL is under the broker's ten years
)

// A tier is one digit at one level.
type tier struct{ level, digit int }

func (t tier) ttl() time.Duration {
	ttl := time.Duration(t.digit) * tick
	for range t.level {
		ttl *= 10
	}
	return ttl
}

func (t tier) millis() string { return strconv.FormatInt(t.ttl().Milliseconds(), 10) }

// Tiers returns the TTLs of the tiers in which a delay waits, in the order in
// which it passes through them.
//
// The delay is rounded up to 10 ms. To save hops, one of 100 s or more is
// rounded up to 100 ms, and one of 1,000 s or more to a second.
func Tiers(delay time.Duration) []time.Duration {
	var ttls []time.Duration
	for _, t := range cascade(delay) {
		ttls = append(ttls, t.ttl())
	}
	return ttls
}

// cascade returns the tiers of a delay, longest first.
func cascade(delay time.Duration) []tier {
	step := tick
	for step < time.Second && delay >= 10_000*step {
		step *= 10
	}
	ticks := int64((delay + step - 1).Truncate(step) / tick)
	if ticks <= 0 {
		return nil
	}
	var tiers []tier
	digits := strconv.FormatInt(ticks, 10)
	for i, digit := range digits {
		if digit != '0' {
			tiers = append(tiers, tier{level: len(digits) - 1 - i, digit: int(digit - '0')})
		}
	}
	return tiers
}

// allTiers returns every tier that there can be, shortest first.
func allTiers() []tier {
	var tiers []tier
	for level := range levels {
		for digit := 1; digit <= 9; digit++ {
			tiers = append(tiers, tier{level, digit})
		}
	}
	return tiers
}
