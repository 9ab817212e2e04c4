package sqlite_test

import (
	"context"
	"database/sql"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/sqlite"
)

func pathOf(url string) string { return strings.TrimPrefix(url, "sqlite://") }

// open returns a transport in which billing takes everything.
func open(t *testing.T, url string) *sqlite.Transport {
	t.Helper()
	transport, err := sqlite.New(t.Context(), url, sqlite.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
	require.NoError(t, transport.Declare(t.Context(), bus.Group{Name: "billing", Patterns: []string{"#"}}))
	return transport
}

func openDB(t *testing.T, url, query string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+pathOf(url)+"?"+query)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// waiting consumes billing and returns how many messages it had.
func waiting(t *testing.T, url string) int {
	t.Helper()
	r := router.New(open(t, url))
	r.Handle("billing", "#", func(context.Context, *bus.Message) error { return nil })
	n, err := r.PullAll(t.Context())
	require.NoError(t, err)
	return n
}

func TestCommitsAreSyncedByDefault(t *testing.T) {
	var synchronous int
	require.NoError(t, open(t, fileURL(t)).DB().QueryRow("PRAGMA synchronous").Scan(&synchronous))
	assert.Equal(t, 2, synchronous, "FULL")
}

// SQLite gives a page limit the same error as a full disk.
func TestAFullDiskIsAClearErrorAndLosesNothingAccepted(t *testing.T) {
	url := fileURL(t)
	require.NoError(t, open(t, url).Close(t.Context()))
	transport, err := sqlite.FromDB(t.Context(), openDB(t, url, "_pragma=max_page_count(60)"), sqlite.Config{})
	require.NoError(t, err)

	accepted := -1
	for ; err == nil; accepted++ {
		err = transport.Publish(t.Context(), "order.placed", bus.NewMessage(make([]byte, 10<<10)))
	}
	require.ErrorContains(t, err, "disk is full")
	require.Positive(t, accepted)
	require.NoError(t, transport.Close(t.Context()))
	assert.Equal(t, accepted, waiting(t, url))
}

func TestAReadOnlyFileIsRefusedAtOnce(t *testing.T) {
	url := fileURL(t)
	require.NoError(t, open(t, url).Publish(t.Context(), "order.placed", bus.NewMessage(nil)))
	_, err := sqlite.FromDB(t.Context(), openDB(t, url, "mode=ro"), sqlite.Config{})
	require.ErrorContains(t, err, "readonly database")
	assert.Equal(t, 1, waiting(t, url))
}

func TestAFileThatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	url, text := fileURL(t), strings.Repeat("these are somebody's notes\n", 100)
	require.NoError(t, os.WriteFile(pathOf(url), []byte(text), 0o600))
	_, err := bus.Open(t.Context(), url)
	require.ErrorContains(t, err, pathOf(url))
	require.ErrorContains(t, err, "not a database")
	after, err := os.ReadFile(pathOf(url))
	require.NoError(t, err)
	assert.Equal(t, text, string(after))
}

func TestALockedFileIsAClearErrorUntilItIsFree(t *testing.T) {
	t.Parallel()
	url := fileURL(t)
	transport := open(t, url)
	require.NoError(t, transport.Publish(t.Context(), "order.placed", bus.NewMessage(nil)))
	lock, err := openDB(t, url, "_txlock=immediate&_pragma=busy_timeout(10000)").Begin()
	require.NoError(t, err)

	err = transport.Publish(t.Context(), "order.placed", bus.NewMessage(nil))
	require.ErrorContains(t, err, pathOf(url)+" has been locked by another transaction for 10s")
	require.NoError(t, lock.Rollback())
	require.NoError(t, transport.Publish(t.Context(), "order.placed", bus.NewMessage(nil)))
	assert.Equal(t, 2, waiting(t, url))
}

func TestAPathMayHoldSpacesAndEscapes(t *testing.T) {
	folder := t.TempDir()
	open(t, "sqlite://"+folder+"/my bus%3F#1.db?lease=5s")
	assert.FileExists(t, folder+"/my bus?#1.db")
}

// The log goes when the last connection closes. Until then a copy of the file is not whole.
func TestNoConnectionOutlivesClose(t *testing.T) {
	url := fileURL(t)
	for range 100 {
		transport := open(t, url)
		require.NoError(t, transport.PublishAfter(t.Context(), time.Hour, "order.placed", bus.NewMessage(nil)))
		require.NoError(t, transport.Close(t.Context()))
		require.NoFileExists(t, pathOf(url)+"-wal")
	}
}
