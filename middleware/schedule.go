package middleware

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
)

// A Schedule gives the delay before a retry, which counts from 1, or false if
// there is to be no such retry. It keeps no state: the count travels with the
// message.
type Schedule func(retry int) (delay time.Duration, ok bool)

// Delays retries once after each of the given delays.
func Delays(d ...time.Duration) Schedule {
	d = slices.Clone(d)
	return upTo(len(d), func(retry int) time.Duration { return d[retry-1] })
}

// Exponential waits first, and then multiplier times longer before each further
// retry, but never longer than limit. A limit of zero means [bus.MaxDelay].
func Exponential(first time.Duration, multiplier float64, limit time.Duration, retries int) Schedule {
	if limit <= 0 {
		limit = bus.MaxDelay
	}
	return upTo(retries, func(retry int) time.Duration {
		return min(scale(first, math.Pow(multiplier, float64(retry-1))), limit)
	})
}

// Quadratic waits n*n units before retry n.
func Quadratic(unit time.Duration, retries int) Schedule {
	return upTo(retries, func(retry int) time.Duration { return scale(unit, float64(retry)*float64(retry)) })
}

// FromBackOff follows a backoff policy. Retry n takes the nth delay of a fresh
// policy, so time never elapses for it and its MaxElapsedTime is ignored. If you
// wrap an exponential policy in another, set that field to zero yourself.
func FromBackOff(newPolicy func() backoff.BackOff, retries int) Schedule {
	return func(retry int) (delay time.Duration, ok bool) {
		if retry < 1 || retry > retries {
			return 0, false
		}
		policy := newPolicy()
		if exponential, ok := policy.(*backoff.ExponentialBackOff); ok {
			exponential.MaxElapsedTime = 0 // It would also stop at any one delay that long.
		}
		policy.Reset()
		for range retry {
			if delay = policy.NextBackOff(); delay == backoff.Stop {
				return 0, false
			}
		}
		return delay, true
	}
}

// Jitter spreads each delay evenly over the given fraction of it, from 0 to 1,
// in both directions: with 0.5, a delay of 4 s becomes 2 s to 6 s.
func (s Schedule) Jitter(fraction float64) Schedule {
	fraction = min(max(fraction, 0), 1)
	return func(retry int) (time.Duration, bool) {
		delay, ok := s(retry)
		return scale(delay, 1+fraction*(2*rand.Float64()-1)), ok
	}
}

func upTo(retries int, delay func(retry int) time.Duration) Schedule {
	return func(retry int) (time.Duration, bool) {
		if retry < 1 || retry > retries {
			return 0, false
		}
		return delay(retry), true
	}
}

// scale multiplies d, staying within zero and [bus.MaxDelay].
func scale(d time.Duration, factor float64) time.Duration {
	if scaled := float64(d) * factor; scaled > 0 {
		return time.Duration(math.Round(min(scaled, float64(bus.MaxDelay))))
	}
	return 0
}
