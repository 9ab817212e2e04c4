// Package formats_test opens what each release stored. A sample is loaded with the server's
// own client, and then read whole through Reprise. docs/formats.md describes the formats.
//
// Samples are never changed. A release that changes a format adds its own beside them,
// which the tests write before they read:
//
//	go test ./formats -run TestNATS -write v0.2.0
package formats_test

import (
	"context"
	"flag"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
)

var release = flag.String("write", "", "first write new samples to testdata/`release`")

// shared holds the broker, which is slow to start.
var shared struct {
	sync.Mutex
	node *rig.Rabbit
}

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.node != nil {
		shared.node.Close()
	}
	os.Exit(code)
}

func sharedNode(t *testing.T) *rig.Rabbit {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.node == nil {
		node, err := rig.StartRabbit(context.WithoutCancel(t.Context()), rig.RabbitConfig{})
		require.NoError(t, err)
		shared.node = node
	}
	return shared.node
}
