package watermill_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/watermill"
)

func invoice(*message.Message) ([]*message.Message, error) {
	return []*message.Message{message.NewMessage("", []byte("invoice"))}, nil
}

func succeed(*message.Message) error { return nil }

func hang(msg *message.Message) error {
	<-msg.Context().Done()
	return msg.Context().Err()
}

// addReceipt is middleware that produces a message.
func addReceipt(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		results, err := next(msg)
		return append(results, message.NewMessage("", []byte("receipt"))), err
	}
}

func assertDiedOf(t *testing.T, letters []bus.DeadLetter, cause error) {
	t.Helper()
	require.Len(t, letters, 1)
	assert.Contains(t, letters[0].Error, cause.Error())
}

func TestAHandlersResultsArePublished(t *testing.T) {
	s := newScene(t)
	invoices := s.collect("invoices")
	assert.Empty(t, s.handle(watermill.PublishingHandler(s, "invoices", invoice)))
	assert.Equal(t, []string{"invoice"}, payloads(invoices()))
}

func TestAFailedCallPublishesNothing(t *testing.T) {
	for cause, fail := range map[error]message.NoPublishHandlerFunc{
		assert.AnError: func(*message.Message) error { return assert.AnError },
		bus.ErrNacked:  func(msg *message.Message) error { msg.Nack(); return nil },
	} {
		s := newScene(t)
		invoices := s.collect("invoices")
		assertDiedOf(t, s.handle(watermill.PublishingHandler(s, "invoices", func(msg *message.Message) ([]*message.Message, error) {
			return []*message.Message{bus.NewMessage(nil)}, fail(msg)
		}), watermill.Middleware(addReceipt)), cause)
		assert.Empty(t, invoices())
	}
}

func TestResultsThatCannotBePublishedAreRetried(t *testing.T) {
	s := newScene(t)
	var failure error
	retry := middleware.Retry(middleware.Delays(time.Hour),
		middleware.OnRetry(func(_ context.Context, _ *bus.Message, err error, _ time.Duration) { failure = err }))
	assert.Empty(t, s.handle(watermill.PublishingHandler(s, "nowhere", invoice), retry, watermill.Middleware(wmiddleware.CorrelationID)))
	assert.ErrorIs(t, failure, bus.ErrUnroutable)
}

func TestMiddlewareListedFirstLosesNoResults(t *testing.T) {
	retry := middleware.Retry(middleware.Delays(0))
	correlate := watermill.Middleware(wmiddleware.CorrelationID)
	for name, order := range map[string]func(deduplicate bus.Middleware) []bus.Middleware{
		"before Deduplicate":           func(d bus.Middleware) []bus.Middleware { return []bus.Middleware{retry, correlate, d} },
		"before Retry and Deduplicate": func(d bus.Middleware) []bus.Middleware { return []bus.Middleware{correlate, retry, d} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			invoices := s.collect("invoices")
			downAtFirst := bus.PublishFunc(func(ctx context.Context, out bus.Outgoing) error {
				if bus.InfoFrom(ctx).Attempt == 1 {
					return assert.AnError
				}
				return out.SendTo(ctx, s)
			})
			handler, chain := watermill.PublishingHandler(downAtFirst, "invoices", invoice), order(middleware.Deduplicate(middleware.RememberLast(10)))
			assert.Empty(t, s.handle(handler, chain...))
			s.pull("billing", "orders", handler, chain...)

			got := invoices()
			require.Len(t, got, 1)
			assert.Equal(t, "checkout-7", wmiddleware.MessageCorrelationID(got[0]))
		})
	}
}

func TestResultsPassThroughEveryMiddleware(t *testing.T) {
	s := newScene(t)
	invoices := s.collect("invoices")
	assert.Empty(t, s.handle(watermill.PublishingHandler(s, "invoices", invoice),
		watermill.Middleware(wmiddleware.CorrelationID), middleware.Timeout(time.Hour), watermill.Middleware(addReceipt, wmiddleware.Duplicator)))

	got := invoices()
	assert.Equal(t, []string{"invoice", "invoice", "receipt"}, payloads(got))
	for _, msg := range got {
		assert.Equal(t, "checkout-7", wmiddleware.MessageCorrelationID(msg))
	}
}

func TestTwoHandlersOnOneRouteKeepTheirTopics(t *testing.T) {
	s := newScene(t)
	invoices, copies := s.collect("invoices"), s.collect("copies")
	first, second := watermill.PublishingHandler(s, "invoices", invoice), watermill.PublishingHandler(s, "copies", invoice)
	both := func(ctx context.Context, msg *bus.Message) error {
		return errors.Join(first(ctx, msg), second(ctx, msg))
	}
	assert.Empty(t, s.handle(both, watermill.Middleware(wmiddleware.CorrelationID)))
	assert.Len(t, invoices(), 1)
	assert.Len(t, copies(), 1)
}

func TestProducedMessagesWithNoTopicMakeADeadLetterAtOnce(t *testing.T) {
	letters := newScene(t).handle(watermill.Handler(succeed), middleware.Retry(middleware.Delays(time.Hour)), watermill.Middleware(addReceipt))
	assertDiedOf(t, letters, message.ErrOutputInNoPublisherHandler)
}

func TestTimeoutReachesOurHandlersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := func(ctx context.Context, _ *bus.Message) error {
			<-ctx.Done()
			return ctx.Err()
		}
		assertDiedOf(t, newScene(t).handle(wait, watermill.Middleware(wmiddleware.Timeout(time.Minute))), context.DeadlineExceeded)
	})
}

func TestRecovererCatchesAPanicInMiddleware(t *testing.T) {
	letters := newScene(t).handle(watermill.Handler(succeed), watermill.Middleware(wmiddleware.Recoverer, wmiddleware.RandomPanic(1)))
	assertDiedOf(t, letters, errors.New("panic occurred"))
}

func TestThrottleSpacesMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newScene(t), time.Now()
		throttle := watermill.Middleware(wmiddleware.NewThrottle(1, time.Second).Middleware)
		for range 3 {
			assert.Empty(t, s.handle(watermill.Handler(succeed), throttle))
		}
		assert.Equal(t, 3*time.Second, time.Since(began))
	})
}

func TestWatermillsRetryStaysWithinOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []int
		timeout := func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				defer msg.SetContext(msg.Context()) // Watermill's Timeout leaves its ended context behind.
				return wmiddleware.Timeout(time.Second)(next)(msg)
			}
		}
		began := time.Now()
		letters := newScene(t).handle(watermill.Handler(func(msg *message.Message) error {
			attempts = append(attempts, bus.InfoFrom(msg.Context()).Attempt)
			return hang(msg)
		}), middleware.Timeout(time.Hour), watermill.Middleware(wmiddleware.Retry{MaxRetries: 2}.Middleware, timeout))

		assertDiedOf(t, letters, context.DeadlineExceeded)
		assert.Equal(t, []int{1, 1, 1}, attempts)
		assert.Equal(t, 3*time.Second, time.Since(began), "each call has a whole timeout")
	})
}

func TestPoisonQueueTakesAMessageThatTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		poisoned := s.collect("poison")
		poison, err := wmiddleware.PoisonQueue(s.publisher, "poison")
		require.NoError(t, err)
		assert.Empty(t, s.handle(watermill.Handler(hang), watermill.Middleware(poison, wmiddleware.Timeout(time.Second))))

		got := poisoned()
		require.Equal(t, []string{"book"}, payloads(got))
		assert.Equal(t, context.DeadlineExceeded.Error(), got[0].Metadata.Get(wmiddleware.ReasonForPoisonedKey))
	})
}

func TestInstantAckDoesNotLoseAFailure(t *testing.T) {
	fail := watermill.Handler(func(*message.Message) error { return assert.AnError })
	assertDiedOf(t, newScene(t).handle(fail, watermill.Middleware(wmiddleware.InstantAck)), assert.AnError)
}

func TestNilPartsAreWiringMistakes(t *testing.T) {
	s := newScene(t)
	r := router.New(s)
	r.Handle("handler", "orders", watermill.Handler(nil))
	r.Handle("publisher", "orders", watermill.PublishingHandler(nil, "invoices", invoice))
	r.Handle("middleware", "orders", watermill.Handler(succeed), router.Use(watermill.Middleware(nil)))
	_, err := r.PullAll(t.Context())
	for _, group := range []string{`"handler"`, `"publisher"`, `"middleware"`} {
		assert.ErrorContains(t, err, group)
	}
}
