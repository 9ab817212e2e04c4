package router_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/memory"
)

func TestPullReportsMistakesAndACancelledContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := memory.New()
		r := router.New(transport)
		var finished atomic.Int64
		r.Handle("work", "job", func(context.Context, *bus.Message) error {
			time.Sleep(time.Second)
			finished.Add(1)
			return nil
		}, router.Concurrency(1))

		_, err := r.Pull(t.Context(), 0)
		require.ErrorContains(t, err, "PullAll")
		n, err := r.PullAll(t.Context())
		require.NoError(t, err)
		assert.Zero(t, n)

		require.NoError(t, transport.Publish(t.Context(), "job", bus.NewMessage(nil), bus.NewMessage(nil)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		n, err = r.PullAll(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 1, n)
		assert.EqualValues(t, 1, finished.Load(), "the running handler was waited for")
	})
}
