package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
)

const natsUser = "app"

// NATSConfig describes a server, or every node of a cluster. The zero value suits most tests.
type NATSConfig struct {
	// Conf holds extra lines of the server's configuration, such as "max_payload: 8MB".
	Conf []string

	// JetStream holds extra lines of its jetstream block, such as "sync_interval: always".
	JetStream []string

	// TLS has the listener demand TLS and a client certificate. See [NATS.Certs].
	TLS bool
}

// NATS is one private NATS server with JetStream on file storage. It demands a password.
// Its methods are safe for concurrent use.
type NATS struct {
	site                  *natsSite
	name                  string
	port, monitor, routes port

	mu     sync.Mutex
	server *process
	closed bool
}

// A natsSite is what the nodes of a cluster share.
type natsSite struct {
	release    natsRelease
	dir        string
	removeData func()
	password   string
	certs      *Certs
	nodes      []*NATS
}

// StartNATS starts a server and returns when JetStream is ready. The context bounds only the
// start; the server runs until Close.
func StartNATS(ctx context.Context, config NATSConfig) (*NATS, error) {
	cluster, err := StartNATSCluster(ctx, config, 1)
	if err != nil {
		return nil, err
	}
	return cluster.Nodes[0], nil
}

// NewNATS starts a server for the length of a test, and shows its log if the test fails.
func NewNATS(t testing.TB, config NATSConfig) *NATS {
	t.Helper()
	return NewNATSCluster(t, config, 1).Nodes[0]
}

func (s *natsSite) configure(config NATSConfig, size int) (err error) {
	s.password = "p" + rand.Text()
	if config.TLS {
		if s.certs, err = generateCerts(s.dir); err != nil {
			return err
		}
	}
	for i := range size {
		n := &NATS{site: s, name: fmt.Sprint("node", i+1)}
		if err := pickPorts(&n.port, &n.monitor, &n.routes); err != nil {
			return err
		}
		s.nodes = append(s.nodes, n)
	}
	for _, n := range s.nodes {
		if err := os.WriteFile(n.file(".conf"), []byte(n.conf(config)), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (n *NATS) conf(config NATSConfig) string {
	lines := slices.Concat([]string{
		"server_name: " + n.name,
		"listen: " + n.port.addr(),
		"http: " + n.monitor.addr(),
		fmt.Sprintf("authorization { user: %q, password: %q }", natsUser, n.site.password),
		"jetstream {",
		fmt.Sprintf("store_dir: %q", n.file("")),
	}, config.JetStream, []string{"}"}, config.Conf)
	if c := n.site.certs; c != nil {
		lines = append(lines, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 30 }",
			c.serverCertFile, c.serverKeyFile, c.CAFile))
	}
	if len(n.site.nodes) > 1 {
		var routes []string
		for _, peer := range n.site.nodes {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+peer.routes.addr()))
		}
		// A client that learned of the other nodes would find its way around a proxy.
		lines = append(lines, fmt.Sprintf("cluster { name: rig, listen: %q, no_advertise: true, routes: [%s] }",
			n.routes.addr(), strings.Join(routes, ", ")))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (n *NATS) file(suffix string) string { return filepath.Join(n.site.dir, n.name+suffix) }

// Version is the server's version, such as "2.15.3".
func (n *NATS) Version() string { return n.site.release.version }

// Name is the server's name in its cluster.
func (n *NATS) Name() string { return n.name }

// Addr is the host and port that clients connect to.
func (n *NATS) Addr() string { return n.port.addr() }

// URL holds the user and password. It has no query, so settings can follow a question mark.
func (n *NATS) URL() string {
	scheme := "nats"
	if n.site.certs != nil {
		scheme = "tls"
	}
	return scheme + "://" + natsUser + ":" + n.site.password + "@" + n.Addr()
}

// Certs returns the client's side of TLS, or nil without [NATSConfig.TLS].
func (n *NATS) Certs() *Certs { return n.site.certs }

// Connect returns a plain client, which the caller closes.
func (n *NATS) Connect() (*nats.Conn, error) {
	if n.site.certs != nil {
		return nats.Connect(n.URL(), nats.Secure(n.site.certs.ClientConfig()))
	}
	return nats.Connect(n.URL())
}

// Start starts a stopped or killed server on the same data and ports, and returns when its
// streams and consumers have recovered. A member of a cluster waits for a majority: when most
// are down, use [NATSCluster.Start].
func (n *NATS) Start(ctx context.Context) error {
	server, err := n.launch()
	if err == nil {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		err = poll(ctx, func() error {
			if !server.running() {
				cancel(errors.New("it exited"))
			}
			return n.healthy(ctx)
		})
	}
	if err != nil {
		return fmt.Errorf("rig: start NATS: %w\n%s", err, n.LogTail())
	}
	return nil
}

func (n *NATS) launch() (*process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, errors.New("it has been closed")
	}
	if n.server.running() {
		return n.server, nil
	}
	log, err := os.OpenFile(n.file(".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(n.site.release.program, "--config", n.file(".conf"))
	cmd.Stdout, cmd.Stderr = log, log
	n.server, err = startProcess(cmd)
	return n.server, err
}

func (n *NATS) healthy(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.monitor.addr()+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("its health is " + response.Status)
	}
	return n.port.await(ctx)
}

func (n *NATS) process() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.server
}

// Running reports whether the server's process is alive.
func (n *NATS) Running() bool { return n.process().running() }

// Kill ends the server with SIGKILL and returns when it has gone.
func (n *NATS) Kill() { n.process().kill() }

// Stop shuts the server down cleanly. If ctx ends first, it kills the server and says so.
func (n *NATS) Stop(ctx context.Context) error {
	if err := n.process().stop(ctx, syscall.SIGINT); err != nil {
		return fmt.Errorf("rig: NATS did not stop, and was killed: %w", err)
	}
	return nil
}

// Close kills the server and removes its data. On a member of a cluster it closes the whole cluster.
func (n *NATS) Close() { n.site.close() }

func (s *natsSite) close() {
	for _, n := range s.nodes {
		n.mu.Lock()
		n.closed = true
		n.mu.Unlock()
		n.Kill()
	}
	s.removeData()
}

// Log returns everything that the server has logged, across restarts.
func (n *NATS) Log() string {
	log, _ := os.ReadFile(n.file(".log")) // There is none before the first start.
	return string(log)
}

// LogTail returns the last lines of the log.
func (n *NATS) LogTail() string {
	lines := strings.SplitAfter(n.Log(), "\n")
	return strings.Join(lines[max(len(lines)-40, 0):], "")
}
