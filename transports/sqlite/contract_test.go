package sqlite_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/internal/builtin"
	_ "github.com/reprisebus/reprise/transports/sqlite"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func fileURL(t testing.TB) string {
	return "sqlite://" + filepath.ToSlash(filepath.Join(t.TempDir(), "bus.db"))
}

var contract = transporttest.Config{
	NewStore: func(t testing.TB) transporttest.Opener {
		url := fileURL(t)
		return func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, url) }
	},
	Durable:    true,
	Lacks:      builtin.SQLite.Lacks,
	MaxPayload: 64 << 20,
	BadURLs:    []string{"sqlite://", "sqlite://:memory:", "sqlite://bus.db?leese=1s", "sqlite:///no/such/folder/bus.db"},
}

func TestContract(t *testing.T)       { transporttest.Run(t, contract) }
func BenchmarkTransport(b *testing.B) { transporttest.Benchmark(b, contract) }
