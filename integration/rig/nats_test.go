package rig_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
)

func TestNATSDemandsItsPasswordAndComesBackAfterAKill(t *testing.T) {
	server := rig.NewNATS(t, rig.NATSConfig{})
	_, err := nats.Connect("nats://app:wrong@" + server.Addr())
	require.ErrorIs(t, err, nats.ErrAuthorization)

	server.Kill()
	assert.False(t, server.Running())
	require.NoError(t, server.Start(t.Context()))
	conn, err := server.Connect()
	require.NoError(t, err)
	defer conn.Close()
	assert.Equal(t, server.Version(), conn.ConnectedServerVersion())
}

func TestNATSThatCannotStartSaysWhy(t *testing.T) {
	_, err := rig.StartNATS(t.Context(), rig.NATSConfig{Conf: []string{"no_such_setting: 1"}})
	require.ErrorContains(t, err, "no_such_setting")
}
