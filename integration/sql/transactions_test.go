package sql_test

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/postgres"
)

// A transaction is a caller's, of either kind.
type transaction struct {
	bus.Publisher
	commit, rollback func() error
}

func beginSQL(t *testing.T, c client) transaction {
	t.Helper()
	tx, err := c.DB().BeginTx(testbus.Patient(t), nil)
	require.NoError(t, err)
	return transaction{c.InTx(tx), tx.Commit, tx.Rollback}
}

func TestOnlyACommittedSQLTransactionPublishes(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		c := open(t, url)
		assertOnlyACommitPublishes(t, open(t, url), func() transaction { return beginSQL(t, c) })
	})
}

func TestOnlyACommittedPgxTransactionPublishes(t *testing.T) {
	t.Parallel()
	ctx, url := testbus.Patient(t), rig.SharedPostgres(t).Database(t)
	c := open(t, url).(*postgres.Transport)
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer conn.Close(ctx)
	assertOnlyACommitPublishes(t, open(t, url), func() transaction {
		tx, err := conn.Begin(ctx)
		require.NoError(t, err)
		return transaction{c.InPgxTx(tx), func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}
	})
}

func assertOnlyACommitPublishes(t *testing.T, observer client, begin func() transaction) {
	t.Helper()
	const everything = "SELECT count(*) FROM reprise_messages"
	ctx, consumer := testbus.Patient(t), testbus.Consume(t, observer, testbus.Group("orders"))
	publish := func(id string) transaction {
		tx := begin()
		require.ErrorIs(t, tx.Publish(ctx, "nowhere", testbus.Message(id)), bus.ErrUnroutable) // The transaction survives it.
		require.NoError(t, tx.Publish(ctx, "orders", testbus.Message(id)))
		require.NoError(t, tx.PublishAfter(ctx, time.Millisecond, "orders", testbus.Message(id+" later")))
		assert.Zero(t, number(t, observer.DB(), everything), "before the transaction ends")
		return tx
	}

	require.NoError(t, publish("rolled back").rollback())
	assert.Zero(t, number(t, observer.DB(), everything))

	tx := publish("committed")
	require.NoError(t, tx.commit())
	require.Error(t, tx.Publish(ctx, "orders", testbus.Message("too late")))
	assert.ElementsMatch(t, []string{"committed", "committed later"}, testbus.Receive(t, consumer, 2))
	awaitNumber(t, observer.DB(), everything, 0)
}

func TestNeitherALateCommitNorARestoreHidesAMessage(t *testing.T) {
	t.Parallel()
	ctx, server := testbus.Patient(t), rig.SharedPostgres(t)
	url := server.Database(t)
	c := open(t, url)
	absent := bus.Group{Name: "absent", Patterns: []string{"live"}}
	require.NoError(t, c.Declare(ctx, absent))
	live := testbus.Consume(t, c, testbus.Group("live"))

	early, late := beginSQL(t, c), beginSQL(t, c)
	require.NoError(t, early.Publish(ctx, "live", testbus.Message("first")))
	require.NoError(t, late.Publish(ctx, "live", testbus.Message("second")))
	require.NoError(t, late.commit())
	assert.Equal(t, []string{"second"}, testbus.Receive(t, live, 1))
	require.NoError(t, early.commit())
	assert.Equal(t, []string{"first"}, testbus.Receive(t, live, 1))
	require.NoError(t, c.Close(ctx))

	// Another server, so that transaction IDs start again.
	fresh := rig.NewPostgres(t, rig.PostgresConfig{})
	dump, err := exec.CommandContext(ctx, server.Tool("pg_dump"), "--format=custom", url).Output()
	require.NoError(t, err)
	restore := exec.CommandContext(ctx, fresh.Tool("pg_restore"), "--exit-on-error", "--dbname="+fresh.URL())
	restore.Stdin = bytes.NewReader(dump)
	out, err := restore.CombinedOutput()
	require.NoError(t, err, "%s", out)

	c = open(t, fresh.URL())
	require.NoError(t, c.Publish(ctx, "live", testbus.Message("third")))
	assert.Equal(t, []string{"third"}, testbus.Receive(t, testbus.Consume(t, c, testbus.Group("live")), 1))
	assert.ElementsMatch(t, []string{"first", "second", "third"}, testbus.Receive(t, testbus.Consume(t, c, absent), 3))
}

func TestRoutesThatWereRolledBackDoNotPassForLaterOnes(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		ctx, publisher, other := testbus.Patient(t), open(t, url), open(t, url)
		before := number(t, other.DB(), "SELECT routes FROM reprise_schema")
		require.NoError(t, other.Declare(ctx, testbus.Group("undone")))
		require.ErrorIs(t, publisher.Publish(ctx, "orders", testbus.Message("early")), bus.ErrUnroutable)
		_, err := other.DB().ExecContext(ctx, "DELETE FROM reprise_routes")
		require.NoError(t, err)
		_, err = other.DB().ExecContext(ctx, "UPDATE reprise_schema SET routes = $1", before)
		require.NoError(t, err)

		consumer := testbus.Consume(t, other, testbus.Group("orders"))
		require.NoError(t, publisher.Publish(ctx, "orders", testbus.Message("routed")))
		assert.Equal(t, []string{"routed"}, testbus.Receive(t, consumer, 1))
	})
}
