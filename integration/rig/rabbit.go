package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	bootTimeout  = 2 * time.Minute
	logTailLines = 40
)

// Rabbit is one private RabbitMQ node. Its methods are safe for concurrent use.
type Rabbit struct {
	cluster *Cluster // of one node, unless it came from StartCluster
	name    string
	dir     string

	amqpPort, tlsPort, managementPort, distPort port

	mu     sync.Mutex
	server *process
	closed bool
}

// StartRabbit starts a node and returns when it takes connections. The context bounds only the
// start; the node runs until Close.
func StartRabbit(ctx context.Context, config RabbitConfig) (*Rabbit, error) {
	c, err := StartCluster(ctx, config, 1)
	if err != nil {
		return nil, err
	}
	return c.Nodes[0], nil
}

// NewRabbit starts a node for the length of a test, and shows its log if the test fails.
func NewRabbit(t testing.TB, config RabbitConfig) *Rabbit {
	t.Helper()
	return NewCluster(t, config, 1).Nodes[0]
}

// Name is the node's Erlang name.
func (r *Rabbit) Name() string { return r.name }

// Version is the version that the running server reported.
func (r *Rabbit) Version() string { return r.cluster.version }

// Addr is the host and port of the AMQP listener.
func (r *Rabbit) Addr() string { return r.amqpPort.addr() }

// URL leads to the default virtual host, as the guest user.
func (r *Rabbit) URL() string { return "amqp://guest:guest@" + r.Addr() + "/" }

// ManagementURL is the root of the HTTP API and UI, which need [RabbitConfig.Management].
func (r *Rabbit) ManagementURL() string { return "http://guest:guest@" + r.managementPort.addr() }

// Running reports whether the node's process is alive.
func (r *Rabbit) Running() bool { return r.process().running() }

// Stop shuts the node down gracefully. If ctx ends first, it kills the node and says so.
func (r *Rabbit) Stop(ctx context.Context) error {
	if err := r.process().stop(ctx, syscall.SIGTERM); err != nil {
		return fmt.Errorf("rig: killed %s, which was slow to stop: %w", r.name, err)
	}
	return nil
}

// Kill ends the node with SIGKILL and returns when it has gone.
// For queues that were declared a moment ago, see [Rabbit.SyncDeclarations].
func (r *Rabbit) Kill() { r.process().kill() }

// Start starts a stopped or killed node on the same data and ports, and returns when it takes
// connections. A member of a cluster may wait for its peers: when most are down, use [Cluster.Start].
func (r *Rabbit) Start(ctx context.Context) error {
	server, err := r.launch()
	if err != nil {
		return fmt.Errorf("rig: start %s: %w", r.name, err)
	}
	if err := r.awaitBoot(ctx, server); err != nil {
		server.kill()
		return fmt.Errorf("rig: start %s: %w\n%s", r.name, err, r.LogTail())
	}
	return nil
}

// Close kills the node and removes its data. On a member of a cluster it closes the whole cluster.
func (r *Rabbit) Close() { r.cluster.Close() }

// Log returns everything that the node has logged, across restarts.
func (r *Rabbit) Log() string {
	log, err := os.ReadFile(r.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// LogTail returns the last lines of the log.
func (r *Rabbit) LogTail() string { return tail(r.Log()) }

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

func (r *Rabbit) logFile() string { return filepath.Join(r.dir, "node.log") }

func (r *Rabbit) logIfFailed(t testing.TB) {
	if t.Failed() {
		t.Logf("the log of %s (RabbitMQ %s) ends:\n%s", r.name, r.Version(), r.LogTail())
	}
}

func (r *Rabbit) process() *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.server
}

// launch returns the node's process, starting one unless it is running.
func (r *Rabbit) launch() (*process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errors.New("the node is closed")
	}
	if r.server.running() {
		return r.server, nil
	}

	log, err := os.OpenFile(r.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(r.cluster.release.sbin, "rabbitmq-server"), "-noinput")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, r.env(), log, log
	r.server, err = startProcess(cmd)
	return r.server, err
}

func (r *Rabbit) awaitBoot(ctx context.Context, server *process) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	watcher.Go(func() {
		select {
		case <-server.exited:
			abort(errors.New("the server exited"))
		case <-ctx.Done():
		}
	})

	if err := r.amqpPort.await(ctx); err != nil {
		return err
	}
	return poll(ctx, func() error { return r.do(ctx, "true = rabbit:is_running()") })
}

// retire kills the node for good.
func (r *Rabbit) retire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.server.kill()
}
