package rig

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

type server interface{ Close() }

// shared holds the servers that a package's tests have in common, by name.
var shared = struct {
	sync.Mutex
	servers map[string]server
}{servers: map[string]server{}}

// Main ends a TestMain. It runs the tests, closes the shared servers, and fails if a goroutine is left.
func Main(m *testing.M) {
	code := m.Run()
	for _, s := range shared.servers {
		s.Close()
	}
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// SharedNATS returns the server for tests that do it no harm. It runs from first use until [Main] ends.
func SharedNATS(t testing.TB) *NATS {
	t.Helper()
	return share(t, "NATS", StartNATS, NATSConfig{})
}

// SharedPostgres is like [SharedNATS].
func SharedPostgres(t testing.TB) *Postgres {
	t.Helper()
	return share(t, "PostgreSQL", StartPostgres, PostgresConfig{})
}

// SharedRabbit is like [SharedNATS], with one node for each version. It has the management plugin.
func SharedRabbit(t testing.TB, version string) *Rabbit {
	t.Helper()
	return share(t, "RabbitMQ "+version, StartRabbit, RabbitConfig{Version: version, Management: true})
}

func share[S server, C any](t testing.TB, name string, start func(context.Context, C) (S, error), config C) S {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers[name] == nil {
		s, err := start(context.WithoutCancel(t.Context()), config)
		if err != nil {
			t.Fatal(err)
		}
		shared.servers[name] = s
	}
	return shared.servers[name].(S)
}
