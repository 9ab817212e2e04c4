package middleware_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

func TestAnOutagePausesTheRouteAndSpendsNoAttemptsOfWaitingMessages(t *testing.T) {
	retry, breaker := middleware.Retry(middleware.Delays(time.Second)), middleware.CircuitBreaker(gobreaker.Settings{})
	for name, chain := range map[string][]bus.Middleware{"after Retry": {retry, breaker}, "before Retry": {breaker, retry}} {
		t.Run(name, func(t *testing.T) {
			inService(t, func(s *service) {
				const outage, workers = time.Hour, 8
				s.publish(numbers(100)...)
				var charged atomic.Int64
				calls := s.runFor(2*outage, workers, func(context.Context, *bus.Message) error {
					time.Sleep(10 * time.Millisecond)
					if time.Since(s.start) < outage {
						return errDeclined
					}
					charged.Add(1)
					return nil
				}, chain...)

				assert.EqualValues(s, 100, charged.Load())
				s.expectDeadLetters(0)
				probes, retried := 0, map[string]bool{}
				for _, c := range calls {
					if c.at > time.Second && c.at < outage {
						probes++
					}
					if c.attempt > 1 {
						retried[c.id] = true
					}
				}
				assert.InDelta(s, int(outage/(10*time.Second)), probes, 2, "one probe after each pause")
				assert.LessOrEqual(s, len(retried), 5, "only the failures that opened the breaker")
				assert.Less(s, calls[len(calls)-1].at, outage+11*time.Second)
			})
		})
	}
}

func TestPermanentErrorsDoNotOpenTheBreaker(t *testing.T) {
	inService(t, func(s *service) {
		s.publish(numbers(20)...)
		s.runFor(time.Second, 1, returning(bus.Permanent(errDeclined)), middleware.CircuitBreaker(gobreaker.Settings{}))
		s.expectDeadLetters(20)
	})
}

func TestAMessageThatAlwaysFailsCannotKeepTheBreakerOpen(t *testing.T) {
	inService(t, func(s *service) {
		s.publish("bad", "good")
		var changes []gobreaker.State
		s.runFor(time.Minute, 1, func(_ context.Context, msg *bus.Message) error {
			if msg.UUID == "bad" {
				return errDeclined
			}
			return nil
		}, middleware.CircuitBreaker(gobreaker.Settings{
			ReadyToTrip:   func(gobreaker.Counts) bool { return len(changes) == 0 },
			OnStateChange: func(_ string, _, to gobreaker.State) { changes = append(changes, to) },
		}))
		assert.Equal(s, []gobreaker.State{gobreaker.StateOpen, gobreaker.StateHalfOpen, gobreaker.StateClosed}, changes)
		s.expectDeadLetters(1)
	})
}
