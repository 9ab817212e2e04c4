package nats_test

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
	"github.com/reprisebus/reprise/router"
)

const workerVariable = "REPRISE_NATS_WORKER_URL"

// serveIfWorker returns at once, unless startWorker started this process. A worker serves the groups
// slow and ordered. It prints each ID as its handler begins, and works for as long as the payload says.
func serveIfWorker() {
	url := os.Getenv(workerVariable)
	if url == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends if the test's process dies.
		os.Exit(0)
	}()
	work := func(_ context.Context, msg *bus.Message) error {
		fmt.Println(msg.UUID)
		length, err := time.ParseDuration(string(msg.Payload))
		time.Sleep(length)
		return err
	}
	transport, err := bus.Open(context.Background(), url)
	if err == nil {
		r := router.New(transport)
		r.Handle("slow", "slow", work, router.Concurrency(1))
		r.Handle("ordered", "ordered", work, router.Ordered())
		err = r.Run(context.Background())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// A worker is a copy of the test binary.
type worker struct {
	cmd    *exec.Cmd
	output *os.File
	lines  *bufio.Scanner
	log    bytes.Buffer
}

func startWorker(t *testing.T, url string) *worker {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	w := &worker{cmd: exec.Command(self, "-test.run=^$")}
	w.cmd.Env = append(os.Environ(), workerVariable+"="+url, "GORACE=halt_on_error=1")
	_, err = w.cmd.StdinPipe()
	require.NoError(t, err)
	output, input, err := os.Pipe()
	require.NoError(t, err)
	w.output, w.lines, w.cmd.Stdout, w.cmd.Stderr = output, bufio.NewScanner(output), input, &w.log
	require.NoError(t, errors.Join(w.cmd.Start(), input.Close()))
	t.Cleanup(func() {
		w.kill()
		_ = output.Close()
		if w.cmd.ProcessState.ExitCode() > 0 || t.Failed() {
			t.Errorf("the worker logged:\n%s", &w.log)
		}
	})
	return w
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

// kill returns the lines that have not been read.
func (w *worker) kill() (lines []string) {
	_ = w.cmd.Process.Kill() // Both fail if it has been waited for.
	_ = w.cmd.Wait()
	_ = w.output.SetReadDeadline(time.Time{})
	for w.lines.Scan() {
		lines = append(lines, w.lines.Text())
	}
	return lines
}

// publishWork gives a worker's group n messages of one key.
func publishWork(t *testing.T, transport bus.Transport, g bus.Group, n int, length time.Duration) []string {
	t.Helper()
	require.NoError(t, transport.Declare(patient(t), g))
	msgs, ids := numbered(n)
	for _, msg := range msgs {
		msg.Payload = []byte(length.String())
		bus.SetKey(msg, "account")
	}
	require.NoError(t, transport.Publish(patient(t), g.Name, msgs...))
	return ids
}
