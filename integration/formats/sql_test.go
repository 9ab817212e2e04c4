package formats_test

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

func TestSQLiteFilesOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	eachSample(t, "sqlite.db", func(t *testing.T) []byte {
		path := filepath.Join(t.TempDir(), "bus.db")
		fillDatabase(t, "sqlite://"+path)
		require.NoFileExists(t, path+"-wal")
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		return file
	}, func(t *testing.T, sample []byte) {
		path := filepath.Join(t.TempDir(), "bus.db")
		require.NoError(t, os.WriteFile(path, sample, 0o600))
		drainDatabase(t, connect(t, "sqlite", path), "sqlite://"+path)
	})
}

// preamble matches what in a dump depends on the version of pg_dump, or is meant for psql.
var preamble = regexp.MustCompile(`(?m)^((--|\\|SET |SELECT pg_catalog.set_config).*)?\n`)

func TestPostgreSQLDumpsOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	server := rig.NewPostgres(t, rig.PostgresConfig{})
	eachSample(t, "postgres.sql", func(t *testing.T) []byte {
		url := server.Database(t)
		fillDatabase(t, url)
		dump, err := exec.CommandContext(t.Context(), server.Tool("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url).Output()
		require.NoError(t, err)
		return preamble.ReplaceAll(dump, nil)
	}, func(t *testing.T, sample []byte) {
		url := server.Database(t)
		db := connect(t, "pgx", url)
		_, err := db.ExecContext(t.Context(), string(sample))
		require.NoError(t, err)
		drainDatabase(t, db, url)
	})
}

func connect(t *testing.T, driver, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func fillDatabase(t *testing.T, url string) {
	t.Helper()
	store := testbus.Open(t, url+"?inbox_retention=1752000h") // 200 years
	require.True(t, inboxAdmits(t, store, handled))
	fillOutbox(t, store)
	fill(t, store)
	fillWrapped(t, store)
	holdBack(t, store)
	closeNow(t, store)
}

// holdBack gives the key's first row its turn, and has the second wait for it.
func holdBack(t *testing.T, store bus.Transport) {
	t.Helper()
	consumer := testbus.Consume(t, store, ledger)
	defer closeNow(t, consumer)
	testbus.Next(t, consumer)
	requireNothingComes(t, consumer)
}

func drainDatabase(t *testing.T, db *sql.DB, url string) {
	t.Helper()
	const timed = ` WHERE due > 0 AND due < 4611686018427387904`
	var last int64
	require.NoError(t, db.QueryRowContext(t.Context(), `SELECT max(due) FROM reprise_messages`+timed).Scan(&last))
	loaded := time.Now()
	_, err := db.ExecContext(t.Context(), `UPDATE reprise_messages SET due = due + $1`+timed, loaded.Add(ahead).UnixMicro()-last)
	require.NoError(t, err)

	store := testbus.Open(t, url)
	drain(t, store, loaded)
	drainWrapped(t, store, loaded)
	drainOutbox(t, store)
	require.False(t, inboxAdmits(t, store, handled))
	require.True(t, inboxAdmits(t, store, ready))
	closeNow(t, store)

	var left int
	require.NoError(t, db.QueryRowContext(t.Context(), `SELECT count(*) FROM reprise_messages`).Scan(&left))
	require.Zero(t, left, "rows that were never read")
}
