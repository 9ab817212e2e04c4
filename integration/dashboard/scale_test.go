//go:build soak

package dashboard_test

import (
	"context"
	"net/http/httptest"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
	"github.com/reprisebus/reprise/integration/rig"
	_ "github.com/reprisebus/reprise/transports/rabbitmq"
)

func TestSoakTheFirstOfManyDeadLettersAppearWithinASecond(t *testing.T) {
	transport, err := bus.Open(t.Context(), rig.NewRabbit(t, rig.RabbitConfig{}).URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = transport.Close(context.WithoutCancel(t.Context())) })
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"order.*"}}))
	for range 100 {
		batch := make([]bus.DeadLetter, 1000)
		for i := range batch {
			batch[i] = bus.DeadLetter{Message: bus.NewMessage(slices.Repeat([]byte("x"), 1024)), Topic: "order.placed", Attempts: 1, Error: "timed out"}
		}
		require.NoError(t, transport.AddDeadLetters(t.Context(), "billing", batch...))
	}
	server := httptest.NewServer(dashboard.New(transport, dashboard.Options{Groups: []string{"billing"}}))
	t.Cleanup(server.Close)
	b := openTab(t, server.URL)
	b.see("a.row", "100,000")

	began := time.Now()
	b.click("a.row")
	b.see(".cause", "timed out")
	first, peak := time.Since(began), uint64(0)
	for ; ; time.Sleep(100 * time.Millisecond) {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		if peak = max(peak, stats.HeapAlloc); b.holds(`document.querySelector('.flush > .head .button, .stale.failed')`) {
			break
		}
	}
	t.Logf("first cause after %v, all after %v, peak heap %d MiB", first, time.Since(began), peak>>20)
	b.see(".flush .head small", "100,000 dead letters")
	require.Less(t, first, time.Second)
	require.Less(t, peak, uint64(64<<20))
}
