package watermill_test

import (
	"context"
	"testing"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/internal/builtin"
	"github.com/reprisebus/reprise/transports/transporttest"
	"github.com/reprisebus/reprise/transports/watermill"
)

func TestGoChannelKeepsTheContract(t *testing.T) {
	transporttest.Run(t, transporttest.Config{
		NewStore: func(t testing.TB) transporttest.Opener {
			config := overGoChannel(t)
			return func(ctx context.Context) (bus.Transport, error) { return watermill.New(ctx, config) }
		},
		Lacks:      builtin.Watermill.Lacks,
		MaxPayload: 1 << 20,
	})
}
