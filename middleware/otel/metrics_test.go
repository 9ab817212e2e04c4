package otel_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
)

var errBusy = errors.New("the bank is busy")

func TestCountsAgreeWithWhatTheRouterDoes(t *testing.T) {
	retry := middleware.Retry(middleware.Delays(time.Second, 2*time.Second))
	broken := func(bus.Handler) bus.Handler {
		return func(context.Context, *bus.Message) error { panic("broken") }
	}
	for name, c := range map[string]struct {
		middleware bus.Middleware
		results    []error // of the first calls; later ones succeed
		want       []string
	}{
		"success":          {retry, nil, []string{"acknowledged"}},
		"recovery":         {retry, []error{errBusy}, []string{"retried", "acknowledged"}},
		"retries spent":    {retry, []error{errBusy, errBusy, errBusy}, []string{"retried", "retried", "dead_letter"}},
		"permanent":        {retry, []error{bus.Permanent(errBusy)}, []string{"dead_letter"}},
		"snooze and pause": {retry, []error{bus.Snooze(time.Second), bus.Pause(errBusy, time.Second)}, []string{"snoozed", "paused", "acknowledged"}},
		"endless snooze":   {retry, []error{bus.Snooze(bus.MaxDelay + 1)}, []string{"dead_letter"}},
		"no Retry":         {middleware.Timeout(time.Second), []error{errBusy}, []string{"dead_letter"}},
		"middleware panic": {broken, nil, []string{"dead_letter"}},
	} {
		t.Run(name, func(t *testing.T) {
			withService(t, otel.Config{}, func(s *service) {
				calls := 0
				s.router.Handle("billing", "order", func(context.Context, *bus.Message) error {
					if calls++; calls <= len(c.results) {
						return c.results[calls-1]
					}
					return nil
				}, router.Use(c.middleware))
				s.run(s.Context())
				s.publish(s.Context(), "order")
				settle()

				var outcomes []string
				var retries, letters int
				for _, span := range s.spansNamed("process order") {
					outcome := attributesOf(span.Attributes())["reprise.outcome"]
					if outcomes = append(outcomes, outcome); outcome == "retried" {
						retries++
					}
				}
				for _, err := range s.transport.DeadLetters(s.Context(), "billing") {
					require.NoError(s, err)
					letters++
				}
				assert.Equal(s, c.want, outcomes)
				assert.EqualValues(s, len(c.want), s.count("messaging.client.consumed.messages"))
				assert.EqualValues(s, retries, s.count("reprise.retries"))
				assert.EqualValues(s, letters, s.count("reprise.dead_letters"))
			})
		})
	}
}

func TestHandlerThatEndsItsGoroutineCountsAsADeadLetter(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Handle("billing", "order", func(context.Context, *bus.Message) error {
			runtime.Goexit()
			return nil
		})
		s.run(s.Context())
		s.publish(s.Context(), "order")
		settle()
		assert.EqualValues(s, 1, s.count("reprise.dead_letters"))
	})
}

func awaitCancel(ctx context.Context, _ *bus.Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestFailureDuringShutdownIsNeitherRetryNorDeadLetter(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Use(middleware.Retry(middleware.Delays(time.Second)))
		s.router.Handle("billing", "order", awaitCancel)
		ctx, stop := context.WithCancel(s.Context())
		s.run(ctx)
		s.publish(ctx, "order")
		synctest.Wait()
		stop()
		settle()

		assert.Zero(s, s.count("reprise.retries"))
		assert.Zero(s, s.count("reprise.dead_letters"))
		assert.Equal(s, "released", attributesOf(s.spansNamed("process order")[0].Attributes())["reprise.outcome"])
	})
}

func TestDurationAndLatenessAreInSeconds(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Use(middleware.Retry(middleware.Delays(time.Second)), middleware.Timeout(3*time.Second))
		s.router.Handle("billing", "order", awaitCancel, router.Concurrency(1))
		s.run(s.Context())
		// One worker takes a, b, a, b for 3 s each, so both retries start 2 s after they are due.
		s.publish(s.Context(), "order")
		s.publish(s.Context(), "order")
		settle()

		lateness := s.histogram("reprise.retry.lateness")[0]
		assert.EqualValues(s, 2, lateness.Count)
		assert.Equal(s, 4.0, lateness.Sum)
		duration := s.histogram("messaging.process.duration")[0]
		assert.Equal(s, 12.0, duration.Sum)
		assert.Equal(s, "timeout", attributesOf(duration.Attributes.ToSlice())["error.type"])
	})
}

func TestSentMessagesAreCountedByWhatBecameOfThem(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		partly := bus.Intercept(bus.PublishFunc(func(context.Context, bus.Outgoing) error {
			time.Sleep(time.Second)
			return &bus.PublishError{Total: 3, Failed: map[int]error{1: bus.ErrClosed}}
		}), s.telemetry.Send)
		msg := bus.NewMessage(nil)
		require.ErrorIs(s, partly.Publish(s.Context(), "order", msg, msg, msg), bus.ErrClosed)
		assert.Equal(s, 1.0, s.histogram("messaging.client.operation.duration")[0].Sum)
		require.ErrorIs(s, s.publisher.Publish(s.Context(), "order", msg, msg), bus.ErrUnroutable)
		require.ErrorIs(s, s.publisher.Publish(s.Context(), "not a topic", msg), bus.ErrInvalid)

		const sent = "messaging.client.sent.messages"
		assert.Equal(s, map[string]int64{"": 2, "closed": 1, "unroutable": 2, "invalid": 1}, s.countsBy(sent, "error.type"))
		assert.Equal(s, map[string]int64{"order": 5, "_OTHER": 1}, s.countsBy(sent, "messaging.destination.name"))
	})
}

func TestTenThousandTopicsMakeABoundedNumberOfSeries(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Handle("devices", "device.*", succeed)
		s.router.Handle("billing", "order", func(context.Context, *bus.Message) error { return errBusy })
		s.run(s.Context())
		for i := range 10_000 {
			s.publish(s.Context(), fmt.Sprint("device.", i))
		}
		settle()

		for _, name := range []string{"messaging.client.sent.messages", "messaging.client.consumed.messages"} {
			counts := s.countsBy(name, "messaging.destination.name")
			assert.Len(s, counts, 101, name)
			assert.EqualValues(s, 9900, counts["_OTHER"], name)
		}
		unnamed := s.spansNamed("process _OTHER")[0]
		assert.Contains(s, attributesOf(unnamed.Attributes())["messaging.destination.name"], "device.")

		s.publish(s.Context(), "order")
		settle()
		assert.EqualValues(s, 1, s.countsBy("reprise.dead_letters", "messaging.destination.name")["order"], "another group lost its names")
	})
}
