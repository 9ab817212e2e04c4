package ops_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
	"github.com/reprisebus/reprise/transports/memory"
)

var (
	billing    = bus.Group{Name: "billing", Patterns: []string{"order.*"}}
	everything = ops.Selection{Group: billing.Name, All: true}
)

// A scene is a group with dead letters, in virtual time.
type scene struct {
	*testing.T
	transport *memory.Transport
	consumers sync.WaitGroup
}

func play(t *testing.T, letters []bus.DeadLetter, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, transport: memory.New()}
		for i := range letters {
			letters[i].DeadAt = time.Now().Add(-time.Duration(len(letters)-i) * time.Hour)
		}
		require.NoError(t, s.transport.Declare(t.Context(), billing))
		require.NoError(t, s.transport.AddDeadLetters(t.Context(), billing.Name, letters...))
		defer s.consumers.Wait()
		defer s.transport.Close(t.Context())
		test(s)
	})
}

// numbered letters have the IDs 0, 1 and so on, and died an hour apart.
func numbered(n int) (letters []bus.DeadLetter) {
	for i := range n {
		letters = append(letters, bus.DeadLetter{
			Message: &bus.Message{UUID: strconv.Itoa(i)}, Topic: "order.placed", Attempts: 1, Error: fmt.Sprintf("order %d timed out", i),
		})
	}
	return letters
}

// consume fails every nth message, and none if n is 0. It returns when each ID came.
func (s *scene) consume(n int) map[string][]time.Time {
	c, err := s.transport.Consume(s.Context(), billing, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(s, err)
	arrivals := map[string][]time.Time{}
	s.consumers.Go(func() {
		for i := 1; ; i++ {
			d, err := c.Next(s.Context())
			if err != nil {
				return
			}
			arrivals[d.Message().UUID] = append(arrivals[d.Message().UUID], time.Now())
			if n > 0 && i%n == 0 {
				d.DeadLetter(d.Info().WithFailure(errors.New("still broken")))
			} else {
				d.Ack()
			}
		}
	})
	return arrivals
}

func (s *scene) replay(selection ops.Selection, opts ops.ReplayOptions) (int, error) {
	defer synctest.Wait()
	return ops.Replay(s.Context(), s.transport, selection, opts)
}

func (s *scene) ids(selection ops.Selection) (ids []string) {
	for letter, err := range ops.List(s.Context(), s.transport, selection) {
		require.NoError(s, err)
		ids = append(ids, letter.Message.UUID)
	}
	return ids
}

func TestAReplayGoesInGrowingWaves(t *testing.T) {
	play(t, numbered(500), func(s *scene) {
		arrivals := s.consume(0)
		n, err := s.replay(everything, ops.ReplayOptions{})
		require.NoError(s, err)
		assert.Equal(s, 500, n)
		waves := map[time.Time]int{}
		for _, times := range arrivals {
			waves[times[0]]++
		}
		assert.Equal(s, map[time.Time]int{arrivals["0"][0]: 10, arrivals["10"][0]: 100, arrivals["110"][0]: 390}, waves)
	})
}

func TestAReplayStopsWhenItsMessagesFailAgain(t *testing.T) {
	play(t, numbered(500), func(s *scene) {
		s.consume(2)
		n, err := s.replay(everything, ops.ReplayOptions{})
		require.ErrorIs(s, err, ops.ErrFailingAgain)
		assert.ErrorContains(s, err, "still broken")
		assert.Equal(s, 10, n)
		assert.Len(s, s.ids(everything), 495)
	})
}

func TestAReplayReportsTheFailuresOfItsLastWave(t *testing.T) {
	for _, selection := range []ops.Selection{{Group: billing.Name, IDs: []string{"1", "2", "3"}}, {Group: billing.Name, All: true, Limit: 10}} {
		play(t, numbered(50), func(s *scene) {
			s.consume(1)
			n, err := s.replay(selection, ops.ReplayOptions{})
			require.ErrorIs(s, err, ops.ErrFailingAgain)
			assert.Equal(s, max(len(selection.IDs), selection.Limit), n)
		})
	}
}

func TestAReplayNeverLoopsOverItsOwnFailures(t *testing.T) {
	for failEvery, opts := range map[int]ops.ReplayOptions{1: {KeepGoing: true, Rate: 50}, 10: {}} {
		play(t, numbered(500), func(s *scene) {
			arrivals := s.consume(failEvery)
			n, err := s.replay(everything, opts)
			require.NoError(s, err)
			assert.Equal(s, 500, n)
			assert.Len(s, arrivals, 500)
			assert.Len(s, s.ids(everything), 500/failEvery)
		})
	}
}

func TestLettersThatShareAnIDAreAllReplayed(t *testing.T) {
	letters := numbered(50)
	for _, letter := range letters {
		letter.Message.UUID = "same"
	}
	play(t, letters, func(s *scene) {
		n, err := s.replay(everything, ops.ReplayOptions{})
		require.NoError(s, err)
		assert.Equal(s, 50, n)
	})
}

func TestAReplayKeepsToItsRate(t *testing.T) {
	play(t, numbered(201), func(s *scene) {
		began := time.Now()
		_, err := s.replay(everything, ops.ReplayOptions{Rate: 10})
		require.NoError(s, err)
		assert.InDelta(s, 20, time.Since(began).Seconds(), 0.01)
	})
}

func TestAnInterruptedReplayGivesATrueCount(t *testing.T) {
	play(t, numbered(100), func(s *scene) {
		ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
		time.AfterFunc(2550*time.Millisecond, cancel)
		n, err := ops.Replay(ctx, s.transport, everything, ops.ReplayOptions{Rate: 10})
		require.ErrorIs(s, err, context.Canceled)
		assert.Equal(s, 26, n)
		assert.Len(s, s.ids(everything), 74)
	})
}

func TestALimitTakesTheOldest(t *testing.T) {
	for _, limit := range []int{1, 10, 11, 110} {
		play(t, numbered(300), func(s *scene) {
			some := ops.Selection{Group: billing.Name, All: true, Limit: limit}
			assert.Equal(s, limit, ops.Expect(s.Context(), s.transport, some))
			replayed, err := s.replay(some, ops.ReplayOptions{})
			require.NoError(s, err)
			deleted, err := ops.Delete(s.Context(), s.transport, some)
			require.NoError(s, err)
			assert.Equal(s, []int{limit, limit}, []int{replayed, deleted})
			assert.Equal(s, strconv.Itoa(2*limit), s.ids(everything)[0])
		})
	}
}

func TestNothingChangesWithoutAFilterOrAll(t *testing.T) {
	play(t, numbered(3), func(s *scene) {
		vague := ops.Selection{Group: billing.Name, Limit: 2}
		_, err := s.replay(vague, ops.ReplayOptions{})
		assert.ErrorIs(s, err, ops.ErrNoSelection)
		_, err = ops.Delete(s.Context(), s.transport, vague)
		assert.ErrorIs(s, err, ops.ErrNoSelection)
		assert.Len(s, s.ids(everything), 3)
	})
}

func TestEachFilterChoosesItsLetters(t *testing.T) {
	letters := numbered(4)
	letters[1].Topic, letters[2].Error = "order.paid", "status 503"
	play(t, letters, func(s *scene) {
		for want, selection := range map[string]ops.Selection{
			"0 3":   {IDs: []string{"3", "0"}},
			"1":     {Topic: "*.paid"},
			"2":     {Error: "503"},
			"0 1 3": {Cause: "order # timed out"},
			"0 1":   {OlderThan: 150 * time.Minute},
			"3":     {NewerThan: 150 * time.Minute, Error: "timed"},
		} {
			selection.Group = billing.Name
			assert.Equal(s, strings.Fields(want), s.ids(selection))
		}
	})
}

func TestACauseLeavesOutWhatDiffersBetweenFailures(t *testing.T) {
	for text, want := range map[string]string{
		"order 17: status 503\nstack":                  "order #: status 503",
		"no user 019b7d3e-5c1a-7f00-8a21-4be07d1c9e55": "no user #",
		"": "(no error recorded)",
	} {
		assert.Equal(t, want, ops.CauseOf(bus.DeadLetter{Error: text}))
	}
}

func TestASummaryStaysSmallHoweverVariedTheErrors(t *testing.T) {
	var summary ops.Summary
	for i, letter := range numbered(1000) {
		letter.Error = string('一' + rune(i))
		summary.Add(letter)
	}
	causes := summary.Causes()
	assert.Len(t, causes, 201)
	assert.Equal(t, ops.OtherCauses, causes[0].Cause)
	assert.Equal(t, 800, causes[0].Count)
}

func TestABadLineImportsNothing(t *testing.T) {
	play(t, numbered(600), func(s *scene) {
		var export bytes.Buffer
		_, err := ops.Export(s.Context(), s.transport, everything, &export)
		require.NoError(s, err)
		for _, bad := range []string{"{", `{"version":1,"id":"large","topic":"a","payload":"` + strings.Repeat("x", 1001) + `"}`} {
			_, err = ops.Import(s.Context(), s.transport, billing.Name, strings.NewReader(export.String()+bad), 1000)
			require.Error(s, err)
			assert.Len(s, s.ids(everything), 600)
		}
	})
}
