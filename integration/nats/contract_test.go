package nats_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestNATSKeepsTheContract(t *testing.T) { transporttest.Run(t, contract(t, sharedSite)) }
func BenchmarkNATS(b *testing.B)            { transporttest.Benchmark(b, contract(b, sharedSite)) }

func contract(t testing.TB, newSite func(testing.TB) *site) transporttest.Config {
	addr := newSite(t).server.Addr()
	unreachable := rig.NewProxy(t, addr)
	unreachable.Refuse()
	return transporttest.Config{
		NewStore: func(t testing.TB) transporttest.Opener {
			s := newSite(t)
			js := s.jetStream()
			t.Cleanup(func() {
				for _, stream := range []string{s.mainStream(), s.delayStream(), s.deadStream()} {
					_ = js.DeleteStream(context.WithoutCancel(t.Context()), stream) // It may never have been made.
				}
			})
			return func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, s.url) }
		},
		Durable:    true,
		Lacks:      builtin.NATS.Lacks,
		MaxPayload: 1<<20 - 96<<10,
		BadURLs: []string{
			"nats://app:s3cr3t@127.0.0.1:port",
			"nats://app:s3cr3t@" + unreachable.Addr() + "/path",
			"nats://app:s3cr3t@" + unreachable.Addr() + "?lease=soon",
			"nats://app:s3cr3t@" + unreachable.Addr() + "?leese=2s",
			"nats://app:s3cr3t@" + unreachable.Addr() + "?namespace=a.b",
		},
		BadCredentialsURL: "nats://app:s3cr3t@" + addr,
		UnreachableURL:    "nats://app:s3cr3t@" + unreachable.Addr(),
	}
}
