package bus_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

func TestRetryAfterHeadersGiveAWaitWithinTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The clock stands at the start of the year 2000.
		for value, want := range map[string]time.Duration{
			"120":                              2 * time.Minute,
			" 007\t":                           7 * time.Second,
			"Sat, 01 Jan 2000 00:01:30 GMT":    90 * time.Second,
			"Saturday, 01-Jan-00 00:01:30 GMT": 90 * time.Second,
			"Sat Jan  1 00:01:30 2000":         90 * time.Second,

			"9223372037":                    bus.MaxDelay,
			"99999999999999999999999":       bus.MaxDelay,
			"Fri, 31 Dec 9999 23:59:59 GMT": bus.MaxDelay,

			"":                              0,
			"0":                             0,
			"-5":                            0,
			"1.5":                           0,
			"5s":                            0,
			"99999999999999999999999 years": 0,
			"Fri, 31 Dec 1999 23:59:59 GMT": 0,
			"Mon, 01 Jan 0001 00:00:00 GMT": 0,
			"Sat, 01 Jan 2000 09:00:00 PST": 0,
		} {
			assert.Equal(t, want, bus.ParseRetryAfter(value), "%q", value)
		}
	})
}
