//go:build soak

package watermill_test

import (
	"testing"

	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/transporttest"
)

// The suite holds up to 50 deliveries at once, and watermill-amqp opens two channels
// for each. That makes it too slow for every run.
func TestSoakWatermillAMQPKeepsTheContract(t *testing.T) {
	node := rig.NewRabbit(t, rig.RabbitConfig{})
	transporttest.Run(t, transporttest.Config{
		NewStore:   func(t testing.TB) transporttest.Opener { return newSite(t, node, 50) },
		Lacks:      builtin.Watermill.Lacks,
		Durable:    true,
		Parallel:   4,
		MaxPayload: 1 << 20,
	})
}
