package sql_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

const roleVariable, urlVariable = "REPRISE_SQL_WORKER", "REPRISE_SQL_WORKER_URL"

// roles are what a worker can do. Each reports to the test by printing lines.
var roles = map[string]func(context.Context, client) error{
	"open":     func(context.Context, client) error { return nil },
	"slow":     workSlowly,
	"Inbox":    countInInbox,
	"PgxInbox": countInPgxInbox,
}

// serveIfWorker returns at once, unless startWorkers started this process.
func serveIfWorker() {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		return
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
	transport, err := bus.Open(context.Background(), os.Getenv(urlVariable))
	if err == nil {
		ctx, stop := context.WithCancel(context.Background())
		go func() {
			defer stop()
			_, _ = io.Copy(io.Discard, os.Stdin) // It also ends if the test's process dies.
		}()
		err = errors.Join(role(ctx, transport.(client)), transport.Close(context.Background()))
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A worker is a copy of the test binary that plays one role.
type worker struct {
	cmd      *exec.Cmd
	lifeline io.WriteCloser
	output   *os.File
	lines    *bufio.Scanner
	log      bytes.Buffer
}

// startWorkers starts n processes, which open the transport at the same moment.
func startWorkers(t *testing.T, n int, role, url string) (workers []*worker) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	for range n {
		w := &worker{cmd: exec.Command(self, "-test.run=^$")}
		w.cmd.Env = append(os.Environ(), roleVariable+"="+role, urlVariable+"="+url, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
		w.lifeline, err = w.cmd.StdinPipe()
		require.NoError(t, err)
		output, input, err := os.Pipe()
		require.NoError(t, err)
		w.output, w.lines, w.cmd.Stdout, w.cmd.Stderr = output, bufio.NewScanner(output), input, &w.log
		require.NoError(t, errors.Join(w.cmd.Start(), input.Close()))
		t.Cleanup(func() {
			w.kill()
			_ = output.Close()
			if w.cmd.ProcessState.ExitCode() > 0 {
				t.Errorf("a worker failed:\n%s", &w.log)
			}
		})
		workers = append(workers, w)
	}
	for _, w := range workers {
		w.read(t, 1)
	}
	for _, w := range workers {
		_, err := w.lifeline.Write([]byte{0})
		require.NoError(t, err)
	}
	return workers
}

func startWorker(t *testing.T, role, url string) *worker {
	t.Helper()
	return startWorkers(t, 1, role, url)[0]
}

// read waits for the next n lines.
func (w *worker) read(t *testing.T, n int) (lines []string) {
	t.Helper()
	require.NoError(t, w.output.SetReadDeadline(time.Now().Add(patience)))
	for range n {
		require.True(t, w.lines.Scan(), "the worker printed only %q: %v", lines, w.lines.Err())
		lines = append(lines, w.lines.Text())
	}
	return lines
}

// stop lets the worker finish, and returns the lines that have not been read.
func (w *worker) stop(t *testing.T) (lines []string) {
	t.Helper()
	require.NoError(t, errors.Join(w.lifeline.Close(), w.output.SetReadDeadline(time.Now().Add(patience))))
	for w.lines.Scan() {
		lines = append(lines, w.lines.Text())
	}
	require.NoError(t, w.lines.Err())
	require.NoError(t, w.cmd.Wait())
	return lines
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill() // Both fail if it has been waited for.
	_ = w.cmd.Wait()
}
