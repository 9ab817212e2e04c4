package middleware_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router/routertest"
)

func TestLogHasTheRetrysDelayEvenIfItIsListedAfterRetry(t *testing.T) {
	routertest.Run(t, func(t *testing.T, k *routertest.Kit) {
		var records strings.Builder
		k.Router.Use(middleware.Retry(middleware.Delays(time.Minute)), middleware.Log(slog.New(slog.NewTextHandler(&records, nil))))
		k.Router.Handle("billing", "order.*", func(context.Context, *bus.Message) error { return errDeclined })
		k.Publish("order.placed", bus.NewMessage(nil))
		k.Advance(0)
		assert.Contains(t, records.String(), "again_in=1m0s")
	})
}
