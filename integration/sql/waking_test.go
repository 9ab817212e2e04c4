package sql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

const listeners = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN %' AND state = 'idle'"

func TestPollingDeliversWhereNotificationsAreDropped(t *testing.T) {
	t.Parallel()
	url := rig.SharedPostgres(t).Database(t) + "?search_path=public,pg_catalog"
	from, to := open(t, url), open(t, url)
	// On that search path this function hides the real one.
	execute(t, from.DB(), `CREATE TABLE dropped (queue text);
		CREATE FUNCTION public.pg_notify(text, text) RETURNS void LANGUAGE sql AS 'INSERT INTO dropped VALUES ($2)'`)

	consumer := testbus.Consume(t, to, testbus.Group("quiet"))
	for _, id := range []string{"first", "second", "third"} {
		require.NoError(t, from.Publish(testbus.Patient(t), "quiet", testbus.Message(id)))
		assert.Equal(t, []string{id}, testbus.Receive(t, consumer, 1))
		awaitNumber(t, from.DB(), rowsOf("quiet"), 0) // The consumer has gone back to sleep.
	}
	assert.Equal(t, 3, number(t, from.DB(), "SELECT count(*) FROM dropped"))
}

func TestATransportListensAgainAfterLosingItsConnection(t *testing.T) {
	t.Parallel()
	url := rig.SharedPostgres(t).Database(t)
	c, db := open(t, url), openDB(t, url)
	awaitNumber(t, db, "SELECT count(*) "+listeners, 1)
	pid := number(t, db, "SELECT pid "+listeners)
	execute(t, db, fmt.Sprintf("SELECT pg_terminate_backend(%d)", pid))
	awaitNumber(t, db, fmt.Sprintf("SELECT count(*) %s AND pid <> %d", listeners, pid), 1)

	require.NoError(t, c.Close(testbus.Patient(t)))
	awaitNumber(t, db, "SELECT count(*) "+listeners, 0)
}
