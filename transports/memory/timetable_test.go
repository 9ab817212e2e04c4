package memory

import (
	"cmp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestActionsRunExactlyWhenDueAndTiesInTheOrderAdded(t *testing.T) {
	type run struct {
		action int
		at     time.Duration
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			var tt timetable
			var want []run
			actions, start := rapid.IntRange(1, 100).Draw(t, "actions"), time.Now()
			ran := make(chan run, actions)
			for i := range actions {
				time.Sleep(time.Duration(rapid.IntRange(0, 2).Draw(t, "pause")) * time.Second)
				delay := time.Duration(rapid.IntRange(1, 30).Draw(t, "delay")) * time.Second
				want = append(want, run{i, time.Since(start) + delay})
				tt.after(delay, func() { ran <- run{i, time.Since(start)} })
			}

			slices.SortStableFunc(want, func(a, b run) int { return cmp.Compare(a.at, b.at) })
			for _, next := range want {
				require.Equal(t, next, <-ran)
			}
		})
	})
}

func TestAStoppedTimetableRunsNothingLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tt timetable
		ran := make(chan string, 2)
		tt.after(time.Second, func() { ran <- "added before" })
		tt.stop()
		tt.after(time.Second, func() { ran <- "added after" })

		time.Sleep(time.Hour)
		assert.Empty(t, ran)
	})
}
