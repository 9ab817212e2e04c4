package rabbitmq_test

import (
	"context"
	"strings"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/rabbitmq"
	"github.com/reprisebus/reprise/transports/transporttest"
)

func TestContract(t *testing.T) {
	for _, version := range versions(t) {
		t.Run(version, func(t *testing.T) { transporttest.Run(t, contract(t, rig.SharedRabbit(t, version))) })
	}
}

func BenchmarkTransport(b *testing.B) {
	transporttest.Benchmark(b, contract(b, rig.SharedRabbit(b, versions(b)[0])))
}

func contract(t testing.TB, node *rig.Rabbit) transporttest.Config {
	unreachable := rig.NewProxy(t, node.Addr())
	unreachable.Refuse()
	config := transporttest.Config{
		NewStore: func(t testing.TB) transporttest.Opener {
			url, cfg := node.VHost(t)+"?management="+management(node), rabbitmq.Config{Logger: quiet}
			return func(ctx context.Context) (bus.Transport, error) { return rabbitmq.New(ctx, url, cfg) }
		},
		Durable:    true,
		Lacks:      builtin.RabbitMQ.Lacks,
		MaxPayload: 16 << 20,
		BadURLs: []string{
			"amqp://user:s3cr3t@127.0.0.1:port/",
			"amqp://user:s3cr3t/x@127.0.0.1:1/",
			"amqp://user:s3cr3t@127.0.0.1:1/?no_such_setting=1",
		},
		BadCredentialsURL: "amqp://guest:s3cr3t@" + node.Addr(),
		UnreachableURL:    "amqp://guest:s3cr3t@" + unreachable.Addr(),
	}
	if strings.HasPrefix(node.Version(), "3.") {
		config.MaxPayload = 128 << 20
	}
	return config
}

// management returns the API's URL without its login.
func management(node *rig.Rabbit) string {
	_, host, _ := strings.Cut(node.ManagementURL(), "@")
	return "http://" + host
}
