package sql_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/postgres"
)

func TestNoErrorOfOpeningShowsThePassword(t *testing.T) {
	t.Parallel()
	addr := rig.SharedPostgres(t).Addr()
	for _, form := range []string{
		"postgres://postgres:s3cr3t@%s/postgres",
		"postgres://postgres:s3cr3t@s3cr3t@%s/postgres",
		"postgres://postgres:s3cr3t#s3cr3t@%s/postgres",
		"postgres://postgres:s3cr3t?s3cr3t@%s/postgres",
		"postgres://postgres:s3cr3t s3cr3t@%s/postgres",
		"postgres://postgres:s3cr3t,%%zz@%s/postgres",
		"postgres://postgres:s3cr3t@%s/postgres?pool_max_conns=none",
		"postgres://postgres:s3cr3t@%s/postgres?sslmode=require",
		"postgres://postgres:s3cr3t@%s/postgres?sslmode=verify-full&sslrootcert=missing.pem",
		"postgres://postgres@%s/postgres?password=s3cr3t",
		"postgres://postgres@%s/postgres?password=s3cr3t%%zz",
		"postgres://postgres@%s/postgres?password=s3cr3t&connect_timeout=soon",
	} {
		ctx := testbus.Patient(t)
		_, err := bus.Open(ctx, fmt.Sprintf(form, addr))
		require.Error(t, err, form)
		require.NoError(t, ctx.Err(), "%s is not worth waiting for", form)
		assert.NotContains(t, err.Error(), "s3cr3t", form)
	}
}

func TestNoErrorOrLogOfAnOutageShowsThePassword(t *testing.T) {
	t.Parallel()
	ctx, server := testbus.Patient(t), rig.SharedPostgres(t)
	direct, link := server.Database(t), rig.NewProxy(t, server.Addr())
	parsed, err := url.Parse(direct)
	require.NoError(t, err)
	password, _ := parsed.User.Password()

	_, err = bus.Open(ctx, direct+"_missing")
	require.ErrorContains(t, err, path.Base(direct)+`_missing" does not exist`)
	assert.NotContains(t, err.Error(), password)

	log := make(testbus.LogLines, 100)
	c, err := postgres.New(ctx, link.URL(direct), postgres.Config{Logger: slog.New(slog.NewJSONHandler(log, nil))})
	require.NoError(t, err)
	testbus.CloseAtEnd(t, c)
	link.Refuse()
	link.Cut()
	brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	for _, err := range []error{c.Ping(ctx), c.Publish(brief, "held", testbus.Message("never"))} {
		require.Error(t, err)
		assert.NotContains(t, err.Error(), password)
	}

	link.Accept()
	consumer := testbus.Consume(t, c, testbus.Group("held"))
	require.NoError(t, c.Publish(ctx, "held", testbus.Message("held")))
	d := testbus.Next(t, consumer)
	link.Refuse()
	link.Cut()
	d.Ack() // Storing it is background work, whose failures are logged.
	for range 3 {
		select {
		case line := <-log:
			assert.NotContains(t, line, password)
		case <-ctx.Done():
			t.Fatal("the outage was not logged")
		}
	}
	link.Accept()
	require.NoError(t, consumer.Close(ctx))
}
