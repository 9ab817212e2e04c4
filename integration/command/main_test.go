// Package command_test runs the built reprise command against real servers.
package command_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	_ "github.com/reprisebus/reprise/transports/all"
)

// patience is how long anything may take on a busy machine.
const patience = 2 * time.Minute

var (
	binary   string
	rabbit   *rig.Rabbit
	postgres *rig.Postgres

	billing = bus.Group{Name: "billing", Patterns: []string{"order.*"}}
)

func TestMain(m *testing.M) {
	if err := withServers(m); err != nil {
		log.Fatal(err)
	}
}

func withServers(m *testing.M) error {
	dir, err := os.MkdirTemp("", "reprise-command-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "reprise")

	var starts errgroup.Group
	starts.Go(func() error {
		build := exec.Command("go", "build", "-o", binary, "./cmd/reprise")
		build.Dir, build.Stderr = "../..", os.Stderr
		return build.Run()
	})
	starts.Go(func() (err error) {
		rabbit, err = rig.StartRabbit(context.Background(), rig.RabbitConfig{Management: true, Conf: []string{"collect_statistics_interval = 1000"}})
		return err
	})
	starts.Go(func() (err error) {
		postgres, err = rig.StartPostgres(context.Background(), rig.PostgresConfig{})
		return err
	})
	if err := starts.Wait(); err != nil {
		return err // The servers end with this process.
	}
	defer rabbit.Close()
	defer postgres.Close()
	m.Run()
	return nil
}

// A site is a fresh store that has the billing group, and a transport to set the scene with.
type site struct {
	*testing.T
	url       string
	transport bus.Admin
}

func newSite(t *testing.T, url string) *site {
	transport, err := bus.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
	require.NoError(t, transport.Declare(t.Context(), billing))
	return &site{t, url, transport.(bus.Admin)}
}

func rabbitURL(t *testing.T) string {
	return rabbit.VHost(t) + "?management=" + url.QueryEscape(rabbit.ManagementURL())
}

func onEveryTransport(t *testing.T, test func(*site)) {
	t.Parallel()
	for name, urlFor := range map[string]func(*testing.T) string{
		"rabbitmq": rabbitURL,
		"sqlite":   func(t *testing.T) string { return "sqlite://" + filepath.Join(t.TempDir(), "bus.db") },
		"postgres": func(t *testing.T) string { return postgres.Database(t) },
		"nats":     func(t *testing.T) string { return rig.NewNATS(t, rig.NATSConfig{}).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, urlFor(t)))
		})
	}
}

// bury adds dead letters to billing, and returns their IDs, which are in order.
func (s *site) bury(n int) (ids []string) {
	var batch []bus.DeadLetter
	for i := range n {
		ids = append(ids, fmt.Sprintf("m%06d", i))
		batch = append(batch, bus.DeadLetter{
			Message: &bus.Message{UUID: ids[i], Payload: fmt.Appendf(nil, `{"order":%d}`, i)},
			Topic:   "order.placed", Attempts: 3, Error: fmt.Sprintf("order %d timed out", i), DeadAt: time.Now().Add(-time.Hour),
		})
		if len(batch) == 1000 || i == n-1 {
			require.NoError(s, s.transport.AddDeadLetters(s.Context(), billing.Name, batch...))
			batch = nil
		}
	}
	return ids
}

func (s *site) dead() (ids []string) {
	for letter, err := range s.transport.DeadLetters(s.Context(), billing.Name) {
		require.NoError(s, err)
		ids = append(ids, letter.Message.UUID)
	}
	return ids
}

// consume gives billing's deliveries to settle until that has had enough.
func (s *site) consume(settle func(bus.Delivery) (more bool)) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	c, err := s.transport.Consume(ctx, billing, bus.ConsumeOptions{Concurrency: 16})
	require.NoError(s, err)
	for more := true; more; {
		d, err := c.Next(ctx)
		require.NoError(s, err)
		more = settle(d)
	}
	require.NoError(s, c.Close(ctx))
}

// receive returns once n different messages have reached billing.
func (s *site) receive(n int) map[string]*bus.Message {
	received := map[string]*bus.Message{}
	s.consume(func(d bus.Delivery) bool {
		received[d.Message().UUID] = d.Message()
		d.Ack()
		return len(received) < n
	})
	return received
}

func (s *site) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "still waiting for "+what)
	}
}

func (s *site) awaitStatus(done func(bus.GroupStatus) bool) {
	s.Helper()
	s.await("billing's counts", func() bool {
		status, err := s.transport.Status(s.Context(), billing.Name)
		require.NoError(s, err)
		return done(status.Groups[0])
	})
}

// A process is a run of the command.
type process struct {
	*exec.Cmd
	site     *site
	out, err *bufio.Reader
}

// start splits line at its spaces.
func (s *site) start(input, line string, more ...string) *process {
	ctx, cancel := context.WithTimeout(s.Context(), 2*patience)
	s.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, append(append([]string{"--connect-timeout", patience.String()}, strings.Fields(line)...), more...)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "REPRISE_URL="+s.url), strings.NewReader(input)
	stdout, err := cmd.StdoutPipe()
	require.NoError(s, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	return &process{cmd, s, bufio.NewReader(stdout), bufio.NewReader(stderr)}
}

func (p *process) awaitLine(from *bufio.Reader) string {
	line, err := from.ReadString('\n')
	require.NoError(p.site, err)
	return line
}

// A result is what a process had yet to say, and how it ended.
type result struct {
	out, err string
	code     int
}

func (p *process) finish() result {
	out, _ := io.ReadAll(p.out)
	remarks, _ := io.ReadAll(p.err)
	_ = p.Wait() // The exit code tells.
	return result{string(out), string(remarks), p.ProcessState.ExitCode()}
}

func (p *process) exits(code int) result {
	p.site.Helper()
	r := p.finish()
	require.Equal(p.site, code, r.code, "%q\n%s%s", p.Args[1:], r.out, r.err)
	return r
}

// run returns the output of a command that must succeed.
func (s *site) run(line string, more ...string) string {
	s.Helper()
	return s.start("", line, more...).exits(0).out
}

func (s *site) fails(code int, line string, more ...string) result {
	s.Helper()
	return s.start("", line, more...).exits(code)
}

func decode[T any](s *site, line string) (value T) {
	require.NoError(s, json.NewDecoder(strings.NewReader(line)).Decode(&value), line)
	return value
}
