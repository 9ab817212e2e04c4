package nats_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reprisebus/reprise/bus"
	_ "github.com/reprisebus/reprise/transports/nats"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func contract(t testing.TB) transporttest.Config {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), Username: "app", Password: "pw", NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(10 * time.Second)
	return transporttest.Config{
		NewStore: func(testing.TB) transporttest.Opener {
			url := "nats://app:pw@" + s.Addr().String() + "?namespace=" + strings.ToLower(rand.Text())
			return func(ctx context.Context) (bus.Transport, error) { return bus.Open(ctx, url) }
		},
		Durable: true, MaxPayload: 1<<20 - 96<<10,
		BadCredentialsURL: "nats://app:s3cr3t@" + s.Addr().String(),
		UnreachableURL:    "nats://app:s3cr3t@127.0.0.1:1",
		BadURLs:           []string{"nats://app:s3cr3t@127.0.0.1:port"},
	}
}

func TestContract(t *testing.T)       { transporttest.Run(t, contract(t)) }
func BenchmarkTransport(b *testing.B) { transporttest.Benchmark(b, contract(b)) }
