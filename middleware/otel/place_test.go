package otel_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/middleware/otel"
	"github.com/reprisebus/reprise/router"
)

func TestProcessListedAfterRetryCountsTheSame(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router.Handle("billing", "order", func(context.Context, *bus.Message) error { return errBusy })
		s.run(s.Context())
		s.publish(s.Context(), "order")
		settle()

		assert.EqualValues(s, 3, s.count("messaging.client.consumed.messages"))
		assert.EqualValues(s, 2, s.count("reprise.retries"))
		assert.EqualValues(s, 1, s.count("reprise.dead_letters"))
	}, middleware.Retry(middleware.Delays(time.Second, time.Second), middleware.Quick(2, 0)))
}

func TestAStrayDeadLetterIsCounted(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		require.NoError(s, s.transport.Declare(s.Context(), bus.Group{Name: "billing", Patterns: []string{"refund"}}))
		s.router.Handle("billing", "order", succeed)
		s.run(s.Context())
		s.publish(s.Context(), "refund")
		settle()

		assert.Equal(s, map[string]int64{"refund": 1}, s.countsBy("reprise.dead_letters", "messaging.destination.name"))
	})
}

func TestAMessageThatCrashedTheProcessIsCounted(t *testing.T) {
	withService(t, otel.Config{}, func(s *service) {
		s.router = router.New(crashing{s.transport})
		s.router.Handle("billing", "order", succeed, router.Use(s.telemetry.Process))
		s.run(s.Context())
		s.publish(s.Context(), "order")
		settle()

		assert.EqualValues(s, 1, s.count("reprise.dead_letters"))
	})
}

// crashing is a transport on which every message has ended the process twice.
type (
	crashing         struct{ bus.Transport }
	crashingConsumer struct{ bus.Consumer }
	culprit          struct{ bus.Delivery }
)

func (c crashing) Consume(ctx context.Context, group bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	consumer, err := c.Transport.Consume(ctx, group, opts)
	return crashingConsumer{consumer}, err
}

func (c crashingConsumer) Next(ctx context.Context) (bus.Delivery, error) {
	d, err := c.Consumer.Next(ctx)
	return culprit{d}, err
}

func (culprit) BeginTrial(context.Context) (int, error) { return 2, nil }
func (culprit) EndTrial(context.Context) error          { return nil }
