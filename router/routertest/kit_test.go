package routertest_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/router/routertest"
)

var (
	errDown = errors.New("the bank is down")
	numbers = bus.NewTopic[int]("number.drawn")
	quiet   = router.Logger(slog.New(slog.DiscardHandler))
)

func returning(err error) bus.Handler {
	return func(context.Context, *bus.Message) error { return err }
}

func message(id string) *bus.Message { return &bus.Message{UUID: id, Payload: []byte("hello")} }

func fates(attempts []routertest.Attempt) (fates []routertest.Fate) {
	for _, a := range attempts {
		fates = append(fates, a.Fate)
	}
	return fates
}

func TestAMessagesWholeLifeIsRecorded(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Use(middleware.Retry(middleware.Delays(time.Second, 2*time.Second)))
		k.Router.Handle("billing", "order.*", func(_ context.Context, msg *bus.Message) error {
			msg.Payload[0] = 'j'
			time.Sleep(time.Minute)
			return errDown
		})
		k.Publish("order.placed", message("m1"))
		k.RunUntilIdle()

		require.Equal(t, "timeline:\n"+
			"        0s  published order.placed m1 `hello`\n"+
			`        0s  billing got order.placed m1, attempt 1, took 1m0s: retried, due in 1s: "the bank is down"`+"\n"+
			`      1m1s  billing got order.placed m1, attempt 2, took 1m0s: retried, due in 2s: "the bank is down"`+"\n"+
			`      2m3s  billing got order.placed m1, attempt 3, took 1m0s: dead letter: "the bank is down"`, k.Timeline())
		last := k.Attempts("billing")[2]
		require.ErrorIs(t, last.Err, errDown)
		require.Equal(t, "hello", string(last.Message.Payload))
		require.Equal(t, 3, k.DeadLetters("billing")[0].Attempts)
		require.Equal(t, 3*time.Minute+3*time.Second, k.Elapsed())
	})
}

func TestAdvanceIncludesItsEndAndNoMore(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("poll", "job", returning(bus.Snooze(time.Second)))
		k.Publish("job", message("m1"))
		time.Sleep(time.Hour)
		require.Empty(t, k.Attempts("poll"), "nothing is handled outside a run")
		k.Advance(0)
		require.Len(t, k.Attempts("poll"), 1)
		k.Advance(time.Second - 1)
		require.Len(t, k.Attempts("poll"), 1)
		k.Advance(1)
		require.Equal(t, []routertest.Fate{routertest.Snoozed, routertest.Snoozed}, fates(k.Attempts("poll")))
	})
}

func TestAHundredRetriesRunToTheirEnd(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Use(middleware.Retry(middleware.Quadratic(time.Second, 100)))
		k.Router.Handle("billing", numbers.Name(), returning(errDown))
		routertest.Publish(k, numbers, make([]int, 20)...)
		k.RunUntilIdle()
		require.Len(t, k.Attempts("billing"), 20*101)
		require.Equal(t, 93*time.Hour+59*time.Minute+10*time.Second, k.Elapsed())
	}, quiet)
}

func TestIdleWaitsForTheLastBatchOfMany(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		var handled atomic.Int64
		k.Router.HandleBatch("index", numbers.Name(), 1000, time.Minute, func(_ context.Context, msgs []*bus.Message) []error {
			handled.Add(int64(len(msgs)))
			return nil
		})
		routertest.Publish(k, numbers, make([]int, 12_001)...)
		k.RunUntilIdle()
		require.EqualValues(t, 12_001, handled.Load())
		require.Equal(t, time.Minute, k.Elapsed())
	})
}

func TestIdleWaitsOutACircuitBreaker(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Use(middleware.Retry(middleware.Quadratic(time.Second, 20)), middleware.CircuitBreaker(gobreaker.Settings{}))
		var handled atomic.Int64
		router.On(k.Router, "billing", numbers, func(context.Context, int) error {
			if k.Elapsed() < time.Hour {
				return errDown
			}
			handled.Add(1)
			return nil
		})
		routertest.Publish(k, numbers, make([]int, 100)...)
		k.RunUntilIdle()
		require.EqualValues(t, 100, handled.Load())
	}, quiet)
}

func TestAHandlerMayTakeAllOfItsLimit(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("report", "day.ended", func(context.Context, *bus.Message) error {
			time.Sleep(k.Limits.Hang)
			return nil
		})
		k.Publish("day.ended", message("m1"))
		k.RunUntilIdle()
		require.Equal(t, 24*time.Hour, k.Attempts("report")[0].Took)
	})
}

func TestARoutePausedByHandIsIdle(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("billing", "order", returning(nil))
		k.Publish("order", message("m1"))
		require.NoError(t, k.Router.Pause("billing"))
		k.RunUntilIdle()
		require.Empty(t, k.Attempts("billing"))
		require.NoError(t, k.Router.Resume("billing"))
		k.RunUntilIdle()
		require.Len(t, k.Attempts("billing"), 1)
	})
}

func TestScheduledAndInterceptedPublishesAreSeen(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("remind", numbers.Name(), returning(nil))
		stamped := bus.Intercept(k.Transport, func(next bus.PublishFunc) bus.PublishFunc {
			return func(ctx context.Context, out bus.Outgoing) error {
				out.Messages[0].Metadata["tenant"] = "acme"
				return next(ctx, out)
			}
		})
		require.NoError(t, numbers.PublishAfter(t.Context(), stamped, bus.MaxDelay, 7))
		k.RunUntilIdle()
		require.Equal(t, []int{7}, routertest.Published(k, numbers))
		require.Equal(t, "acme", k.Published("number.*")[0].Message.Metadata["tenant"])
		require.Equal(t, bus.MaxDelay, k.Attempts("remind")[0].At)
	})
}

func TestAPanicInMiddlewareIsRecorded(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Use(func(bus.Handler) bus.Handler {
			return func(context.Context, *bus.Message) error { panic("oops") }
		})
		k.Router.Handle("billing", "order", returning(nil))
		k.Publish("order", message("m1"))
		k.RunUntilIdle()
		require.EqualError(t, k.Attempts("billing")[0].Err, "panic: oops")
	}, quiet)
}

func TestADuplicateRunsBesideItsOriginalInOneGroup(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("billing", "order.*", func(context.Context, *bus.Message) error {
			time.Sleep(time.Second)
			return nil
		})
		k.Router.Handle("audit", "#", returning(nil))
		k.Duplicate("billing", 2)
		k.Publish("order.placed", message("m1"), message("m2"))
		k.RunUntilIdle()

		var got []string
		for _, a := range k.Attempts("billing") {
			got = append(got, a.Topic+" "+a.Message.UUID)
		}
		require.ElementsMatch(t, []string{"order.placed m1", "order.placed m1", "order.placed m2", "order.placed m2"}, got)
		require.Equal(t, time.Second, k.Elapsed())
		require.Len(t, k.Attempts("audit"), 2)
		require.Len(t, k.Published("#"), 2)
	})
}

func TestFaultsKeepAnOrderedGroupsTurns(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		keyed := numbers.WithKey(func(int) string { return "one key" })
		var seen []int
		router.On(k.Router, "ledger", keyed, func(_ context.Context, n int) error {
			seen = append(seen, n)
			return nil
		}, router.Ordered())
		k.CrashBeforeAck("ledger", 1)
		k.Duplicate("ledger", 1)
		routertest.Publish(k, keyed, 1, 2, 3)
		k.RunUntilIdle()
		require.Equal(t, []int{1, 1, 2, 3, 1}, seen)
		attempts := k.Attempts("ledger")
		require.Equal(t, []routertest.Fate{routertest.Crashed, routertest.Acked}, fates(attempts[:2]))
		require.Equal(t, 1, attempts[1].Number)
	})
}

func TestAFailedPublishStoresNothingAndALostConfirmDoes(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.FailPublishes("number.*", 1, errDown)
		k.LoseConfirms("number.*", 1)
		require.NoError(t, k.Transport.Publish(t.Context(), "other", message("m1")))
		require.ErrorIs(t, numbers.Publish(t.Context(), k.Transport, 1), errDown)
		require.ErrorIs(t, numbers.Publish(t.Context(), k.Transport, 2), context.DeadlineExceeded)
		require.NoError(t, numbers.Publish(t.Context(), k.Transport, 3))
		require.Equal(t, []int{2, 3}, routertest.Published(k, numbers))
	})
}

func TestAReplayedLetterGoesToItsGroupAloneUnderItsOwnTopic(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Handle("billing", "order.*", returning(errDown))
		k.Router.Handle("audit", "#", returning(nil))
		k.Replay(bus.DeadLetter{Message: message("m1"), Topic: "order.placed", Group: "billing", Attempts: 4})
		k.RunUntilIdle()
		_, err := k.Transport.Replay(t.Context(), "billing", bus.ByTopic("order.placed"))
		require.NoError(t, err)
		k.RunUntilIdle()

		require.Len(t, k.Attempts("billing"), 2)
		require.Empty(t, k.Attempts("audit"))
		letter := k.DeadLetters("billing")[0]
		require.Equal(t, "order.placed", letter.Topic)
		require.Equal(t, 1, letter.Attempts)

		k.Replay(bus.DeadLetter{Message: message("was parked"), Topic: "refund.asked"})
		k.RunUntilIdle()
		require.Len(t, k.Attempts("audit"), 1)
	}, quiet)
}

func TestCallGivesAHandlerWhatTheRouterWould(t *testing.T) {
	original := message("m1")
	err := routertest.Call(t.Context(), func(ctx context.Context, msg *bus.Message) error {
		info := bus.InfoFrom(msg.Context())
		require.Equal(t, "order.placed", info.Topic)
		require.Equal(t, 50, info.Attempt)
		require.Equal(t, 49, info.History[bus.MaxHistory-1].Attempt)
		require.Same(t, msg, bus.MessageFrom(ctx))
		msg.Payload[0] = 'j'
		msg.Nack()
		return nil
	}, "order.placed", original, 50)
	require.ErrorIs(t, err, bus.ErrNacked)
	require.Equal(t, message("m1"), original)
}
