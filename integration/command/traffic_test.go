package command_test

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/router"
)

func TestPublishTakesAnArgumentAFileOrLinesAndStatusCountsThem(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		file := filepath.Join(s.TempDir(), "payload")
		require.NoError(s, os.WriteFile(file, []byte("\xff\x00\r\n"), 0o600))
		s.run("publish order.placed hello --id argument -m tenant=a=b,c")
		s.run("publish order.placed --id file --file", file)
		assert.Equal(s, "published 2 messages\n", s.start("{}\n[]\n", "publish order.placed").exits(0).out)
		assert.Contains(s, s.start("{}\n{\n", "publish order.placed").exits(2).err, "line 2")
		s.fails(4, "publish nobody.cares hello")
		s.run("publish order.placed later --after 1000s")
		s.bury(2)

		s.awaitStatus(func(g bus.GroupStatus) bool { return g.Ready == 4 && g.Dead == 2 })
		s.await("status to show them", func() bool { return len(decode[bus.Status](s, s.run("status --json")).Groups) == 1 })
		status := s.run("status")
		assert.Regexp(s, `billing +4 +0 +2 +order\.\*`, status)
		assert.Regexp(s, `(scheduled|tier 16m40s) +1\n`, status)

		received := s.receive(4)
		assert.Equal(s, "a=b,c", received["argument"].Metadata["tenant"])
		assert.Equal(s, "\xff\x00\r\n", string(received["file"].Payload))
	})
}

func TestALineThatIsTooLargeForTheServerPublishesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, rig.NewNATS(t, rig.NATSConfig{}).URL())
	lines := strings.Repeat("{}\n", 500) + strconv.Quote(strings.Repeat("x", s.transport.MaxPayload()))
	assert.Contains(s, s.start(lines, "publish order.placed").exits(2).err, "message 501 of 501")
	status, err := s.transport.Status(s.Context(), billing.Name)
	require.NoError(s, err)
	assert.Zero(s, status.Groups[0].Ready)
}

func TestTailTakesNothingAndLeavesNothing(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		tail := s.start("", "tail #")
		require.Contains(s, tail.awaitLine(tail.err), "Watching")
		s.fails(4, "publish nobody.cares hello")
		s.run("publish order.placed --id seen", "\x1b[2J")
		for line := ""; !strings.Contains(line, `seen  \x1b[2J`); { // NATS shows the refused one too.
			line = tail.awaitLine(tail.out)
		}
		require.NoError(s, tail.Process.Signal(os.Interrupt))
		tail.exits(0)
		assert.Contains(s, s.receive(1), "seen")
		assert.Len(s, decode[bus.Status](s, s.run("status --json")).Groups, 1)
	})
}

func TestDoctorNamesAStaleBindingAndRetireRemovesIt(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		require.NoError(s, s.transport.Declare(s.Context(), bus.Group{Name: "billing", Patterns: []string{"refund.*"}}))
		s.run("publish refund.asked {}")
		s.awaitStatus(func(g bus.GroupStatus) bool { return g.Ready == 1 })
		assert.Contains(s, s.run("doctor"), "backlog of 1 and no consumer")
		s.fails(5, "retire billing refund.*")

		s.serveUntil(func(g bus.GroupStatus) bool { return g.Dead == 1 })
		assert.Contains(s, s.run("doctor"), "reprise retire 'billing' 'refund.*'")
		s.run("retire billing refund.*")
		s.fails(4, "publish refund.asked {}")
		assert.NotContains(s, s.run("doctor"), "stale")
	})
}

// serveUntil runs billing's service, which takes orders only.
func (s *site) serveUntil(done func(bus.GroupStatus) bool) {
	r := router.New(s.transport, router.StrayGrace(time.Nanosecond))
	r.Handle(billing.Name, billing.Patterns[0], func(context.Context, *bus.Message) error { return nil })
	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	var service errgroup.Group
	service.Go(func() error { return r.Run(ctx) })
	s.awaitStatus(done)
	stop()
	require.NoError(s, service.Wait())
}

func TestAGroupIsRetiredOnlyOnceItIsEmpty(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		s.bury(1)
		s.fails(5, "retire billing")
		s.run("dead delete billing --all --yes")
		s.awaitStatus(func(g bus.GroupStatus) bool { return g.Dead == 0 })
		assert.Equal(s, "retired group billing\n", s.run("retire billing"))
		s.fails(4, "status billing")
		s.fails(4, "publish order.placed {}")
	})
}

func TestTheShellCompletesGroupNames(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		s.await("the name", func() bool { return s.run("__complete dead replay bi") == "billing\n:4\n" })
	})
}

func TestARefusedLoginIsAFindingAndShowsNoPassword(t *testing.T) {
	onEveryTransport(t, func(s *site) {
		u, err := url.Parse(s.url)
		require.NoError(s, err)
		if u.User == nil {
			return // A file has no login.
		}
		u.User = url.UserPassword(u.User.Username(), "hunter2")
		s.url = u.String()
		doctor := s.fails(3, "doctor --json")
		assert.Equal(s, bus.Problem, decode[[]bus.Finding](s, doctor.out)[0].Severity)
		assert.NotContains(s, doctor.out+doctor.err+s.fails(3, "status").err+s.run("status --help"), "hunter2")
	})
}

func TestUIServesTheDemoUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	s := &site{T: t}
	ui := s.start("", "ui --demo --addr 127.0.0.1:0 --json")
	response, err := http.Get(decode[struct{ URL string }](s, ui.awaitLine(ui.out)).URL)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, ui.Process.Signal(os.Interrupt))
	ui.exits(0)
}
