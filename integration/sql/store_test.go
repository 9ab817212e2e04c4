package sql_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/postgres"
	"github.com/reprisebus/reprise/transports/sqlite"
)

// A client is what both transports offer.
type client interface {
	bus.Transport
	DB() *sql.DB
	InTx(tx *sql.Tx) bus.Publisher
	Inbox(handle func(context.Context, *sql.Tx, *bus.Message) error) bus.Handler
}

func fileURL(t testing.TB) string { return "sqlite://" + filepath.Join(t.TempDir(), "bus.db") }

func isSQLite(url string) bool { return strings.HasPrefix(url, "sqlite:") }

// onBoth runs a test on an empty database of each kind, both at once.
func onBoth(t *testing.T, test func(t *testing.T, url string)) {
	var both sync.WaitGroup
	both.Go(func() { t.Run("sqlite", func(t *testing.T) { test(t, fileURL(t)) }) })
	both.Go(func() { t.Run("postgres", func(t *testing.T) { test(t, rig.SharedPostgres(t).Database(t)) }) })
	both.Wait()
}

func open(t testing.TB, url string) client {
	t.Helper()
	return testbus.Open(t, url).(client)
}

// openDB opens the database without a transport.
func openDB(t testing.TB, url string) *sql.DB {
	t.Helper()
	driver := "pgx"
	if isSQLite(url) {
		driver, url = "sqlite", strings.TrimPrefix(url, "sqlite://")+"?_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, url)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func migration(url string) string {
	if isSQLite(url) {
		return sqlite.Migration(0)
	}
	return postgres.Migration(0)
}

func execute(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(testbus.Patient(t), statement)
	require.NoError(t, err)
}

func number(t testing.TB, db *sql.DB, query string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(testbus.Patient(t), query).Scan(&n))
	return n
}

func awaitNumber(t testing.TB, db *sql.DB, query string, want int) {
	t.Helper()
	for deadline := time.Now().Add(testbus.Patience); ; time.Sleep(testbus.Tick) {
		got := number(t, db, query)
		if got == want {
			return
		}
		require.True(t, time.Now().Before(deadline), "%s gives %d, not %d", query, got, want)
	}
}

// rowsOf is the query that counts a group's messages, whether they are ready or not.
func rowsOf(name string) string {
	return "SELECT count(*) FROM reprise_messages WHERE queue = '" + name + "'"
}
