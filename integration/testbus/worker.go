package testbus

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
	"github.com/reprisebus/reprise/integration/child"
)

const rolePrefix = "REPRISE_WORKER_"

// ServeIfWorker returns at once, unless [StartWorkers] started this process. It then plays its role
// and exits. A role reports to the test by printing lines.
func ServeIfWorker[T bus.Transport](roles map[string]func(context.Context, T) error) {
	for name, role := range roles {
		child.Serve(rolePrefix+name, func(url string) error {
			fmt.Println("ready")
			_, _ = os.Stdin.Read(make([]byte, 1))
			ctx := child.Lifeline()
			// A worker that is stopped at once must still open the transport.
			err := child.WithTransport(context.WithoutCancel(ctx), url, func(t bus.Transport) error { return role(ctx, t.(T)) })
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
	}
}

// Work is a handler for workers. It prints the ID, and then takes as long as the payload says.
func Work(_ context.Context, msg *bus.Message) error {
	fmt.Println(msg.UUID)
	length, err := time.ParseDuration(string(msg.Payload))
	time.Sleep(length)
	return err
}

// A Worker is a copy of the test binary that plays one role.
type Worker struct {
	cmd      *exec.Cmd
	lifeline io.WriteCloser
	output   *os.File
	lines    *bufio.Scanner
	log      bytes.Buffer
}

// StartWorker starts one process, for no longer than the test.
func StartWorker(t *testing.T, role, url string) *Worker {
	t.Helper()
	return StartWorkers(t, 1, role, url)[0]
}

// StartWorkers starts n processes, which open the transport at the same moment.
func StartWorkers(t *testing.T, n int, role, url string) (workers []*Worker) {
	t.Helper()
	for range n {
		workers = append(workers, launch(t, role, url))
	}
	for _, w := range workers {
		require.Equal(t, []string{"ready"}, w.Read(t, 1), "TestMain must give the role %s to ServeIfWorker", role)
	}
	for _, w := range workers {
		_, err := w.lifeline.Write([]byte{0})
		require.NoError(t, err)
	}
	return workers
}

func launch(t *testing.T, role, url string) *Worker {
	t.Helper()
	cmd, lifeline, err := child.Command(t.Context(), rolePrefix+role, url)
	require.NoError(t, err)
	output, input, err := os.Pipe()
	require.NoError(t, err)
	w := &Worker{cmd: cmd, lifeline: lifeline, output: output, lines: bufio.NewScanner(output)}
	cmd.Stdout, cmd.Stderr = input, &w.log
	require.NoError(t, errors.Join(cmd.Start(), input.Close()))
	t.Cleanup(func() {
		w.Kill()
		_ = output.Close()
		if cmd.ProcessState.ExitCode() > 0 || t.Failed() {
			t.Errorf("a worker ended with %v, and logged:\n%s", cmd.ProcessState, &w.log)
		}
	})
	return w
}

// Read waits for the next n lines.
func (w *Worker) Read(t *testing.T, n int) (lines []string) {
	t.Helper()
	require.NoError(t, w.output.SetReadDeadline(time.Now().Add(Patience)))
	for range n {
		require.True(t, w.lines.Scan(), "the worker printed only %q: %v", lines, w.lines.Err())
		lines = append(lines, w.lines.Text())
	}
	return lines
}

// Stop lets the worker finish, and returns the lines that have not been read.
func (w *Worker) Stop(t *testing.T) []string {
	t.Helper()
	require.NoError(t, w.lifeline.Close())
	lines := w.rest()
	require.NoError(t, w.lines.Err())
	require.NoError(t, w.cmd.Wait())
	return lines
}

// Kill ends the worker with SIGKILL, and returns the lines that have not been read.
func (w *Worker) Kill() []string {
	_ = w.cmd.Process.Kill() // Both fail if it has been waited for.
	_ = w.cmd.Wait()
	return w.rest()
}

func (w *Worker) rest() (lines []string) {
	_ = w.output.SetReadDeadline(time.Now().Add(Patience)) // It fails only on a closed pipe.
	for w.lines.Scan() {
		lines = append(lines, w.lines.Text())
	}
	return lines
}
