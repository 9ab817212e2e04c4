package command_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router/routertest"
)

func TestFiftyListingsLeaveTheLettersAndTheirOrder(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(120)
		first := s.start("", "dead list billing").exits(0)
		assert.Equal(s, 51, strings.Count(first.out, "\n"))
		assert.Contains(s, first.err, "50 of 120")
		for range 49 {
			require.Equal(s, first.out, s.run("dead list billing"))
		}
		assert.Equal(s, ids, s.dead())
	})
}

func TestAnInterruptedListingLosesNothing(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(1500) // more than a pipe holds, so the listing is still under way
		for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
			listing := s.start("", "dead list billing --limit 0 --json")
			listing.awaitLine(listing.out)
			require.NoError(s, listing.Process.Signal(signal))
			listing.finish()
			s.awaitStatus(func(g bus.GroupStatus) bool { return g.Dead == len(ids) })
		}
		assert.ElementsMatch(s, ids, s.dead())
	})
}

func TestAnInterruptedReplayLosesNothing(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(300)
		for signal, code := range map[os.Signal]int{os.Interrupt: 130, os.Kill: -1} {
			before := decode[bus.Status](s, s.run("status billing --json")).Groups[0].Ready
			replay := s.start("", "dead replay billing --all --rate 4")
			s.awaitStatus(func(g bus.GroupStatus) bool { return g.Ready > before+1 })
			require.NoError(s, replay.Process.Signal(signal))
			replay.exits(code)
		}
		s.await("the rest to be replayed", func() bool { // A killed process may hold some for a while.
			s.run("dead replay billing --all")
			return len(s.dead()) == 0
		})
		s.receive(len(ids))
	})
}

func TestTwoReplaysAtOnceLoseNothing(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(300)
		one, other := s.start("", "dead replay billing --all --rate 500"), s.start("", "dead replay billing --all --rate 500")
		one.exits(0)
		other.exits(0)
		assert.Empty(s, s.dead())
		s.receive(len(ids))
	})
}

func TestAReplayStopsWhenItsMessagesFailAgain(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(300)
		c, err := s.transport.Consume(s.Context(), billing, bus.ConsumeOptions{Concurrency: 16})
		require.NoError(s, err)
		failing := make(chan struct{})
		go func() {
			defer close(failing)
			for d, err := c.Next(s.Context()); err == nil; d, err = c.Next(s.Context()) {
				d.DeadLetter(d.Info().WithFailure(errors.New("still broken")))
			}
		}()
		assert.Contains(s, s.fails(6, "dead replay billing --all --rate 10").err, "still broken")
		require.NoError(s, c.Close(s.Context()))
		<-failing
		assert.GreaterOrEqual(s, len(s.dead()), len(ids)-200)
	})
}

func TestDeleteAsksFirstAndADryRunChangesNothing(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids := s.bury(5)
		assert.Contains(s, s.run("dead replay billing --error timed --limit 2 --dry-run"), "would replay 2 messages")
		assert.JSONEq(s, `{"would_delete": 5}`, s.run("dead delete billing --older-than 30m --dry-run --json"))
		assert.Contains(s, s.run("dead list billing --by-cause"), "order # timed out")
		s.fails(5, "dead delete billing --all")
		s.start("n\n", "dead delete billing --all").exits(5)
		require.Equal(s, ids, s.dead())

		assert.Contains(s, s.start("y\n", "dead delete billing --all --limit 2").exits(0).err, "Delete 2 messages of billing")
		assert.Equal(s, "deleted 1 message\n", s.run("dead delete billing --yes --id", ids[3]))
		assert.Equal(s, []string{ids[2], ids[4]}, s.dead())
		s.fails(4, "dead show billing", ids[3])
		s.fails(4, "dead list nobody")
	})
}

func TestAnExportIsImportedWholeAndRoutertestLoadsIt(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		ids, file := s.bury(3), filepath.Join(s.TempDir(), "saved.jsonl")
		assert.Equal(s, "exported 3 messages\n", s.run("dead export billing", file))
		s.run("dead delete billing --all --yes")
		assert.Contains(s, s.fails(1, "dead export billing", file).err, "exists")
		assert.Equal(s, ids[2], routertest.LoadDeadLetters(s, file)[2].Message.UUID)

		saved, err := os.ReadFile(file)
		require.NoError(s, err)
		assert.Contains(s, s.start(string(saved)+"oops", "dead import billing").exits(2).err, "line 4")
		assert.Equal(s, "imported 3 messages\n", s.run("dead import billing", file))
		assert.Equal(s, string(saved), s.run("dead export billing"))
	})
}

func TestAParkedMessageIsReplayedOnceAGroupTakesIt(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		s.run("publish refund.asked {} --id lost --after 10ms")
		s.await("it to be parked", func() bool { return decode[bus.Status](s, s.run("status --json")).Parked == 1 })
		assert.Contains(s, s.run("parked show lost"), "refund.asked")
		assert.Contains(s, s.start("", "doctor").finish().out, "reprise parked replay") // A busy machine may delay its probe.
		s.fails(4, "parked replay --id lost")

		export := s.run("parked export")
		s.run("parked delete --all --yes")
		s.start(export, "parked import").exits(0)
		require.NoError(s, s.transport.Declare(s.Context(), bus.Group{Name: "billing", Patterns: []string{"refund.*"}}))
		assert.Equal(s, "replayed 1 message\n", s.run("parked replay --id lost"))
		assert.Contains(s, s.receive(1), "lost")
	})
}

func TestEscapeSequencesStayText(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		const sly = "\x1b[2J\u009b\r"
		msg := &bus.Message{UUID: "id" + sly, Payload: []byte("body" + sly), Metadata: map[string]string{"note": sly}}
		require.NoError(s, s.transport.AddDeadLetters(s.Context(), "billing", bus.DeadLetter{Message: msg, Topic: "topic" + sly, Attempts: 1, Error: "bad" + sly}))
		for _, format := range []string{"--json=false", "--json"} {
			for _, out := range []string{
				s.run("dead list billing", format), s.run("dead list billing --by-cause", format), s.run("dead show billing", msg.UUID, format),
			} {
				assert.False(s, strings.ContainsAny(out, "\x1b\u009b\r"), "%q", out)
			}
		}
		assert.Contains(s, s.run("dead show billing", msg.UUID), `body\x1b[2J\u009b\r`)
	})
}
