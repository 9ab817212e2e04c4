package outbox_test

import (
	"encoding/json"
	"io"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/testbus"
)

// A report is a line of the sender's output.
type report struct {
	Accepted                int
	Endpoint, ID, Error     string
	Failures                int
	Outage, Last, Recovered bool
}

// buildSender leaves out the race detector, under which SQLite is many times slower.
func buildSender(t *testing.T) (program string) {
	t.Helper()
	return testbus.Build(t, "sender")
}

// A sender is one life of the sender's process.
type sender struct {
	kill func() // with SIGKILL; returns when it has gone

	mu      sync.Mutex
	reports []report
}

func startSender(t *testing.T, program string, args ...string) *sender {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stderr = t.Output()
	_, err := cmd.StdinPipe() // which closes if we die
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	s := &sender{}
	var reading sync.WaitGroup
	reading.Go(func() { s.read(stdout) })
	s.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait()
	})
	t.Cleanup(s.kill)
	return s
}

func (s *sender) read(stdout io.Reader) {
	var r report
	for lines := json.NewDecoder(stdout); lines.Decode(&r) == nil; {
		s.mu.Lock()
		s.reports = append(s.reports, r)
		s.mu.Unlock()
	}
}

func (s *sender) await(t *testing.T, what string, ok func(report) bool) {
	t.Helper()
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return slices.ContainsFunc(s.reports, ok)
	}, patience, 20*time.Millisecond, "waiting for %s", what)
}

func (s *sender) events() []report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.reports), func(r report) bool { return r.Accepted > 0 })
}
