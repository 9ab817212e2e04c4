package bus

import (
	"strconv"
	"strings"
	"time"
)

// httpDates are the three forms of an HTTP date. They are spelled out so that this
// package does not link net/http.
var httpDates = [...]string{"Mon, 02 Jan 2006 15:04:05 GMT", "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC}

// ParseRetryAfter returns the wait that an HTTP Retry-After header asks for, to pass
// to [RetryAfter], [Snooze] or [Pause]. The value is whole seconds, or a date that is
// compared with this machine's clock. The result is at most [MaxDelay].
//
// It is zero if the value is empty, malformed or in the past. Return the plain error
// then, so that the schedule applies: retrying at once would spend every attempt in
// a moment.
func ParseRetryAfter(value string) time.Duration {
	value = strings.TrimSpace(value)
	if strings.Trim(value, "0123456789") == "" {
		seconds, _ := strconv.ParseUint(value, 10, 64) // It gives 0 for "", and saturates.
		return time.Duration(min(seconds, uint64(MaxDelay/time.Second))) * time.Second
	}
	for _, layout := range httpDates {
		if date, err := time.Parse(layout, value); err == nil {
			return min(max(time.Until(date), 0), MaxDelay)
		}
	}
	return 0
}
