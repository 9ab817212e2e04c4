package rig_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
)

func TestPostgresKeepsItsCommitsThroughAKillAndAStop(t *testing.T) {
	ctx := t.Context()
	server := rig.NewPostgres(t, rig.PostgresConfig{})
	url := server.Database(t)
	psql := func(statement string) string {
		out, err := exec.CommandContext(ctx, server.Tool("psql"), "-XAtc", statement, url).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return strings.TrimSpace(string(out))
	}
	assert.Equal(t, "on", psql("SHOW fsync"))
	assert.Contains(t, psql("SHOW server_version"), server.Version())
	_, err := pgx.Connect(ctx, "postgres://postgres:wrong@"+server.Addr())
	require.ErrorContains(t, err, "password authentication failed")

	psql("CREATE TABLE kept AS SELECT 7")
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer conn.Close(ctx)
	server.Kill()
	require.Error(t, conn.Ping(ctx))
	require.NoError(t, server.Start(ctx))
	assert.Contains(t, server.Log(), "automatic recovery")
	assert.NotContains(t, server.Log(), "unexpected postmaster exit", "a backend outlived the kill")

	require.NoError(t, server.Stop(ctx))
	assert.False(t, server.Running())
	require.NoError(t, server.Start(ctx))
	assert.Equal(t, "7", psql("TABLE kept"))
}

func TestPostgresThatCannotStartSaysWhy(t *testing.T) {
	_, err := rig.StartPostgres(t.Context(), rig.PostgresConfig{Conf: []string{"no_such_setting = 1"}})
	require.ErrorContains(t, err, "no_such_setting")
}
