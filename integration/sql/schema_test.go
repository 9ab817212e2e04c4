package sql_test

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestSeveralProcessesMayMigrateAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, url string) {
		for _, w := range testbus.StartWorkers(t, 6, "open", url) {
			w.Stop(t)
		}
		c := open(t, url)
		assert.Equal(t, 1, number(t, c.DB(), "SELECT count(*) FROM reprise_schema"))
		testbus.AssertDelivers(t, c)
	})
}

func TestTheMigrationCanBeAppliedByHand(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		execute(t, openDB(t, url), migration(url))
		c := open(t, url)
		testbus.AssertDelivers(t, c)
	})
}

func TestAfterAMigrationByHandARoleNeedsNoRightToCreateTables(t *testing.T) {
	t.Parallel()
	server := rig.SharedPostgres(t)
	url := server.Database(t)
	admin, name := openDB(t, url), path.Base(url)
	execute(t, admin, "CREATE ROLE "+name+" LOGIN PASSWORD 'humble'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	humble := "postgres://" + name + ":humble@" + server.Addr() + "/" + name
	_, err := bus.Open(testbus.Patient(t), humble)
	require.ErrorContains(t, err, "migrate the schema")
	require.ErrorContains(t, err, "permission denied")

	execute(t, admin, migration(url))
	execute(t, admin, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO "+name)
	c := open(t, humble)
	testbus.AssertDelivers(t, c)
}

func TestANewerSchemaIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		db := openDB(t, url)
		execute(t, db, migration(url)+"UPDATE reprise_schema SET version = 99")
		_, err := bus.Open(testbus.Patient(t), url)
		require.ErrorContains(t, err, "the database has version 99 of Reprise's schema")
		assert.Equal(t, 99, number(t, db, "SELECT version FROM reprise_schema"))
	})
}

func TestEachSchemaOfADatabaseIsABusOfItsOwn(t *testing.T) {
	t.Parallel()
	url := rig.SharedPostgres(t).Database(t)
	public := open(t, url)
	execute(t, public.DB(), "CREATE SCHEMA other")
	other := open(t, url+"?search_path=other")
	testbus.AssertDelivers(t, other)
	require.ErrorIs(t, public.Publish(testbus.Patient(t), "probe", testbus.Message("lost")), bus.ErrUnroutable)
}
