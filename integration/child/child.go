// Package child runs a copy of the test binary as a process that a test can kill.
//
// An environment variable marks the copy and holds the URL of its transport. Its standard input is
// a lifeline: that ends when the parent closes it or dies, and the child then stops.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Command prepares a child that [Serve] knows by the variable. The end of ctx kills it.
func Command(ctx context.Context, variable, url string) (cmd *exec.Cmd, lifeline io.WriteCloser, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	// If the binary never calls Serve, the copy runs no test and exits.
	cmd = exec.CommandContext(ctx, self, "-test.run=^$")
	// A race must end the process at once, since a killed one has no exit status to tell of it.
	cmd.Env = append(os.Environ(), variable+"="+url, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	lifeline, err = cmd.StdinPipe()
	return cmd, lifeline, err
}

// Serve returns at once, unless [Command] made this process with the same variable.
// It then calls serve and exits.
func Serve(variable string, serve func(url string) error) {
	url := os.Getenv(variable)
	if url == "" {
		return
	}
	if err := serve(url); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Lifeline returns a context that ends with standard input. The process then has a minute to exit.
func Lifeline() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	go func() { // It ends with the process.
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
		time.Sleep(time.Minute)
		panic("the child did not stop")
	}()
	return ctx
}

// WithTransport opens a transport, calls use and closes it. The context bounds only the opening.
func WithTransport(ctx context.Context, url string, use func(bus.Transport) error) error {
	transport, err := bus.Open(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(transport), transport.Close(context.WithoutCancel(ctx)))
}
