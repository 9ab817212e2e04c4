package testbus

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/router"
)

// Run returns once a router is running. That goes on until stop is called or the test ends.
func Run(t testing.TB, r *router.Router) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-stopped)
	})
	select {
	case <-r.Running():
		t.Cleanup(stop)
	case err := <-stopped:
		require.FailNow(t, "the router did not start", "%v", err)
	}
	return stop
}
