package middleware_test

import (
	"context"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/routertest"
)

func keyed(key string) *bus.Message {
	msg := bus.NewMessage(nil)
	bus.SetKey(msg, key)
	return msg
}

// ackedAt returns when each key's messages succeeded.
func ackedAt(k *routertest.Kit) map[string][]time.Duration {
	times := map[string][]time.Duration{}
	for _, attempt := range k.Attempts("sender") {
		if key := bus.KeyOf(attempt.Message); attempt.Fate == routertest.Acked {
			times[key] = append(times[key], attempt.At)
		}
	}
	return times
}

func TestOneKeysRetryAftersHoldOtherKeysOnlyBehindABreaker(t *testing.T) {
	retry := middleware.Retry(middleware.Exponential(time.Second, 1, 0, 6))
	for name, tt := range map[string]struct {
		chain []bus.Middleware
		held  bool
	}{
		"Retry alone":    {[]bus.Middleware{retry}, false},
		"with a breaker": {[]bus.Middleware{retry, middleware.CircuitBreaker(gobreaker.Settings{})}, true},
	} {
		t.Run(name, func(t *testing.T) {
			routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
				k.Router.Handle("sender", "event", func(_ context.Context, msg *bus.Message) error {
					if bus.KeyOf(msg) == "busy" {
						return bus.RetryAfter(errDeclined, time.Second)
					}
					return nil
				}, router.Ordered(), router.Use(tt.chain...))
				k.Publish("event", keyed("busy"))
				k.Advance(5 * time.Second)
				k.Publish("event", keyed("well"))
				k.Advance(5 * time.Second)

				assert.Equal(t, tt.held, len(ackedAt(k)["well"]) == 0)
			})
		})
	}
}

func TestSnoozingGivesEachKeyItsOwnRate(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		limiters := map[string]*rate.Limiter{"slow": rate.NewLimiter(0.25, 1), "fast": rate.NewLimiter(1, 1)}
		k.Router.Handle("sender", "event", func(_ context.Context, msg *bus.Message) error {
			if !limiters[bus.KeyOf(msg)].Allow() {
				return bus.Snooze(500 * time.Millisecond)
			}
			return nil
		}, router.Ordered())
		for range 3 {
			k.Publish("event", keyed("slow"), keyed("fast"))
		}
		k.RunUntilIdle()

		assert.Equal(t, map[string][]time.Duration{
			"slow": {0, 4 * time.Second, 8 * time.Second},
			"fast": {0, time.Second, 2 * time.Second},
		}, ackedAt(k))
	})
}
