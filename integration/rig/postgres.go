package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const postgresUser = "postgres"

// PostgresConfig describes a server. The zero value suits most tests.
type PostgresConfig struct {
	// Conf holds extra lines of postgresql.conf, such as "shared_buffers = 512MB".
	Conf []string
}

// Postgres is one private PostgreSQL server. It demands a password and syncs its commits.
// Its methods are safe for concurrent use.
type Postgres struct {
	release   postgresRelease
	dir       string
	dirGuard  *guard
	port      port
	password  string
	databases atomic.Int64

	mu     sync.Mutex
	server *process
	closed bool
}

// StartPostgres starts a server and returns when it takes connections. The context bounds only
// the start; the server runs until Close.
func StartPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	release, err := ensurePostgres()
	if err != nil {
		return nil, err
	}
	p := &Postgres{release: release, password: rand.Text()}
	if p.dir, p.dirGuard, err = tempDir(); err != nil {
		return nil, fmt.Errorf("rig: set up PostgreSQL: %w", err)
	}
	if err = p.configure(ctx, config); err != nil {
		err = fmt.Errorf("rig: set up PostgreSQL: %w", err)
	} else {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// NewPostgres starts a server for the length of a test, and shows its log if the test fails.
func NewPostgres(t testing.TB, config PostgresConfig) *Postgres {
	t.Helper()
	p, err := StartPostgres(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.logIfFailed(t)
		p.Close()
	})
	return p
}

func (p *Postgres) configure(ctx context.Context, config PostgresConfig) error {
	if err := errors.Join(p.initialize(ctx), pickPorts(&p.port)); err != nil {
		return err
	}
	lines := slices.Concat([]string{
		"listen_addresses = '" + loopback + "'",
		"port = " + p.port.String(),
		"unix_socket_directories = ''",
		"max_connections = 400",
		"dynamic_shared_memory_type = mmap", // in the data directory, so that a kill leaves none behind
	}, config.Conf)
	return os.WriteFile(filepath.Join(p.dir, "data", "postgresql.conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// Version is the server's version, such as "15.18".
func (p *Postgres) Version() string { return p.release.version }

// Addr is the host and port of the listener.
func (p *Postgres) Addr() string { return p.port.addr() }

// URL leads to the default database, as the superuser. Like every URL of the server it has no
// query, so settings can follow a question mark.
func (p *Postgres) URL() string { return p.urlOf("postgres") }

func (p *Postgres) urlOf(database string) string {
	return "postgres://" + postgresUser + ":" + p.password + "@" + p.Addr() + "/" + database
}

// Tool returns the path of a program that came with the server, such as "psql" or "pg_dump".
func (p *Postgres) Tool(name string) string { return filepath.Join(p.release.bin, name) }

// AddDatabase makes an empty database and returns its URL.
func (p *Postgres) AddDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprint("test", p.databases.Add(1))
	if err := p.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("rig: add a database: %w", err)
	}
	return p.urlOf(name), nil
}

// Database returns the URL of an empty database, so that tests can share a server. If the test
// fails it shows the server's log. The database stays until Close, because dropping one forces
// a checkpoint that holds up the other tests.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	url, err := p.AddDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.logIfFailed(t) })
	return url
}

func (p *Postgres) exec(ctx context.Context, statement string) error {
	conn, err := pgconn.Connect(ctx, p.URL()+"?sslmode=disable")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}

// Running reports whether the server's process is alive.
func (p *Postgres) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.server.running()
}

// Stop disconnects the clients and shuts the server down cleanly. If ctx ends first, it kills
// the server and says so.
func (p *Postgres) Stop(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.server.stop(ctx, syscall.SIGINT); err != nil {
		return fmt.Errorf("rig: killed PostgreSQL, which was slow to stop: %w", err)
	}
	return nil
}

// Kill ends every process of the server with SIGKILL.
func (p *Postgres) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server.killFamily()
}

// Start starts a stopped or killed server on the same data and port, and returns when it has
// recovered and takes connections.
func (p *Postgres) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	launches := 0
	err := poll(ctx, func() error {
		if !p.Running() {
			// A server refuses to start until the last process of a killed one has gone.
			if launches++; launches > 1 && !strings.Contains(p.lastWords(), "still in use") {
				abort(errors.New("the server exited"))
			} else if err := p.launch(); err != nil {
				abort(err)
			}
		}
		return p.exec(ctx, "SELECT 1")
	})
	if err != nil {
		p.Kill()
		return fmt.Errorf("rig: start PostgreSQL: %w\n%s", err, p.LogTail())
	}
	return nil
}

func (p *Postgres) launch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errors.New("the server is closed")
	}
	if p.server.running() {
		return nil
	}
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(context.Background(), "postgres", "-D", "data")
	cmd.Stdout, cmd.Stderr = log, log
	p.server, err = startProcess(cmd)
	return err
}

// Close ends the server at once and removes its data.
func (p *Postgres) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.closed = true
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = p.server.stop(ctx, syscall.SIGQUIT) // unlike a kill, this frees its shared memory
	p.dirGuard.release()
}

// Log returns everything that the server has logged, across restarts.
func (p *Postgres) Log() string {
	log, err := os.ReadFile(p.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// LogTail returns the last lines of the log.
func (p *Postgres) LogTail() string { return tail(p.Log()) }

// lastWords returns the log from its last fatal error on.
func (p *Postgres) lastWords() string {
	log := p.Log()
	return log[max(strings.LastIndex(log, "FATAL:"), 0):]
}

func (p *Postgres) logFile() string { return filepath.Join(p.dir, "server.log") }

func (p *Postgres) logIfFailed(t testing.TB) {
	if t.Failed() {
		t.Logf("the log of PostgreSQL %s ends:\n%s", p.Version(), p.LogTail())
	}
}
