// Package kit_test is the test that the benchmark times for the test kit's row.
package kit_test

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router/routertest"
)

var messages = flag.Int("messages", 100, "how many messages to publish")

func TestEveryMessageSucceedsAtItsFourthAttempt(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		k.Router.Use(middleware.Retry(middleware.Delays(time.Second, 2*time.Second, 4*time.Second)))
		k.Router.Handle("billing", "order.*", func(ctx context.Context, _ *bus.Message) error {
			if bus.InfoFrom(ctx).Attempt < 4 {
				return errors.New("not yet")
			}
			return nil
		})
		for range *messages {
			k.Publish("order.placed", bus.NewMessage(make([]byte, 256)))
		}
		k.RunUntilIdle()
		require.Len(t, k.Attempts("billing"), 4**messages)
		require.Empty(t, k.DeadLetters("billing"))
	})
}
