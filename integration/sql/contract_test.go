package sql_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/internal/builtin"
	_ "github.com/reprisebus/reprise/transports/postgres"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestPostgresKeepsTheContract(t *testing.T) { transporttest.Run(t, contract(t)) }
func BenchmarkPostgres(b *testing.B)            { transporttest.Benchmark(b, contract(b)) }

func contract(t testing.TB) transporttest.Config {
	server := rig.SharedPostgres(t)
	unreachable := rig.NewProxy(t, server.Addr())
	unreachable.Refuse()
	return transporttest.Config{
		NewStore: func(t testing.TB) transporttest.Opener {
			url := server.Database(t)
			return func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, url) }
		},
		Durable:    true,
		Lacks:      builtin.PostgreSQL.Lacks,
		MaxPayload: 64 << 20,
		BadURLs: []string{
			"postgres://user:s3cr3t@127.0.0.1:port/shop",
			"postgres://user:s3cr3t/x@" + unreachable.Addr() + "/shop",
			"postgres://user:s3cr3t%zz@" + unreachable.Addr() + "/shop",
			"postgres://user:s3cr3t@" + unreachable.Addr() + "/shop?lease=soon",
			"postgres://user:s3cr3t@" + unreachable.Addr() + "/shop?sslmode=perhaps",
		},
		BadCredentialsURL: "postgres://postgres:s3cr3t@" + server.Addr(),
		UnreachableURL:    "postgres://postgres:s3cr3t@" + unreachable.Addr(),
	}
}
