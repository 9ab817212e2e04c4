package middleware_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
)

func deduplicate() bus.Middleware { return middleware.Deduplicate(middleware.RememberLast(100)) }

func TestOnlyASuccessMarksAMessageAsSeen(t *testing.T) {
	inService(t, func(s *service) {
		s.publish("a")
		require.NoError(s, s.transport.PublishAfter(s.Context(), time.Minute, "order.placed", &bus.Message{UUID: "a"}))
		calls := s.runFor(time.Hour, 1, returning(errDeclined, nil), middleware.Retry(middleware.Delays(time.Second)), deduplicate())
		assert.Equal(s, []call{{"a", 1, 0}, {"a", 2, time.Second}}, calls)
	})
}

func TestADuplicateOfARunningMessageIsNeitherRunTwiceNorLost(t *testing.T) {
	for first, want := range map[error]int{nil: 1, errDeclined: 2} {
		inService(t, func(s *service) {
			s.publish("a", "a")
			result := returning(first, nil)
			calls := s.runFor(time.Hour, 2, func(ctx context.Context, msg *bus.Message) error {
				time.Sleep(2500 * time.Millisecond)
				return result(ctx, msg)
			}, deduplicate())
			assert.Equal(s, []call{{"a", 1, 0}, {"a", 1, 3 * time.Second}}[:want], calls)
		})
	}
}

type downUntil struct {
	middleware.SeenStore
	up time.Time
}

func (d downUntil) Claim(ctx context.Context, group, id string) error {
	if time.Now().Before(d.up) {
		return assert.AnError
	}
	return d.SeenStore.Claim(ctx, group, id)
}

func TestAFailingStoreSpendsNoAttempt(t *testing.T) {
	inService(t, func(s *service) {
		s.publish("a")
		store := downUntil{middleware.RememberLast(1), s.start.Add(time.Minute)}
		assert.Equal(s, []call{{"a", 1, time.Minute}}, s.runFor(time.Hour, 1, succeed, middleware.Deduplicate(store)))
	})
}

func TestTheMemoryStoreRemembersExactlyTheLastNForEachGroupAndID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 5).Draw(t, "n")
		store := middleware.RememberLast(n)
		var last [][2]string
		for range 50 {
			key := [2]string{rapid.StringMatching("[ab]").Draw(t, "group"), rapid.StringMatching("[0-4]").Draw(t, "id")}
			err := store.Claim(t.Context(), key[0], key[1])
			if slices.Contains(last, key) {
				require.ErrorIs(t, err, middleware.ErrSeen)
				continue
			}
			require.NoError(t, err)
			require.ErrorIs(t, store.Claim(t.Context(), key[0], key[1]), middleware.ErrClaimed)
			handled := rapid.Bool().Draw(t, "handled")
			require.NoError(t, store.Release(t.Context(), key[0], key[1], handled))
			if handled {
				last = append(last, key)[max(len(last)+1-n, 0):]
			}
		}
	})
}
