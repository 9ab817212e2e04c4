package middleware_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

func TestTheRateIsKeptAndWaitingSpendsNoAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		every   time.Duration
		outside []bus.Middleware
	}{
		"quick":                 {every: 100 * time.Millisecond},
		"slow enough to pause":  {every: 10 * time.Minute},
		"under a short timeout": {every: time.Second, outside: []bus.Middleware{middleware.Timeout(1500 * time.Millisecond)}},
	} {
		t.Run(name, func(t *testing.T) {
			inService(t, func(s *service) {
				const n = 20
				s.publish(numbers(n)...)
				calls := s.runFor(24*time.Hour, 8, succeed, append(c.outside, middleware.RateLimit(rate.NewLimiter(rate.Every(c.every), 1)))...)
				require.Len(s, calls, n)
				for i, call := range calls {
					assert.Equal(s, 1, call.attempt)
					assert.GreaterOrEqual(s, call.at, time.Duration(i)*c.every-time.Millisecond)
				}
				assert.Less(s, calls[n-1].at, 3*n*c.every)
			})
		})
	}
}
