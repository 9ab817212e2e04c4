package memory_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func config() transporttest.Config {
	return transporttest.Config{
		NewStore: func(testing.TB) transporttest.Opener {
			return func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, "memory://") }
		},
		Lacks:      builtin.Memory.Lacks,
		MaxPayload: 16 << 20,
		BadURLs:    []string{"memory://host", "memory://?size=1", "memory://user:hunter2@host"},
	}
}

func TestContractInVirtualTime(t *testing.T) {
	virtual := config()
	virtual.Virtual = true
	transporttest.Run(t, virtual)
}

func TestContractInRealTime(t *testing.T) { transporttest.Run(t, config()) }

func BenchmarkMemory(b *testing.B) { transporttest.Benchmark(b, config()) }
