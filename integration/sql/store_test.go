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
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/postgres"
	"github.com/reprisebus/reprise/transports/sqlite"
)

const patience, tick = time.Minute, 20 * time.Millisecond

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
	both.Go(func() { t.Run("postgres", func(t *testing.T) { test(t, sharedServer(t).Database(t)) }) })
	both.Wait()
}

// patient returns a context that ends if a test has waited too long.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t testing.TB, url string) client {
	t.Helper()
	transport, err := bus.Open(patient(t), url)
	require.NoError(t, err)
	closeAtEnd(t, transport)
	return transport.(client)
}

func closeAtEnd(t testing.TB, transport bus.Transport) {
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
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
	_, err := db.ExecContext(patient(t), statement)
	require.NoError(t, err)
}

func number(t testing.TB, db *sql.DB, query string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(patient(t), query).Scan(&n))
	return n
}

func awaitNumber(t testing.TB, db *sql.DB, query string, want int) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(tick) {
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

// group takes the topic of its own name.
func group(name string) bus.Group { return bus.Group{Name: name, Patterns: []string{name}} }

// message has the same text for its ID and its payload.
func message(id string) *bus.Message {
	msg := bus.NewMessage([]byte(id))
	msg.UUID = id
	return msg
}

func consume(t testing.TB, transport bus.Transport, g bus.Group) bus.Consumer {
	t.Helper()
	consumer, err := transport.Consume(patient(t), g, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(t, err)
	return consumer
}

func next(t testing.TB, consumer bus.Consumer) bus.Delivery {
	t.Helper()
	d, err := consumer.Next(patient(t))
	require.NoError(t, err)
	return d
}

// receive acknowledges n messages and returns their IDs.
func receive(t testing.TB, consumer bus.Consumer, n int) (ids []string) {
	t.Helper()
	for range n {
		d := next(t, consumer)
		ids = append(ids, d.Message().UUID)
		d.Ack()
	}
	return ids
}

// assertDelivers sends one message through a new group.
func assertDelivers(t testing.TB, from, to bus.Transport) {
	t.Helper()
	consumer := consume(t, to, group("probe"))
	require.NoError(t, from.Publish(patient(t), "probe", message("hello")))
	assert.Equal(t, []string{"hello"}, receive(t, consumer, 1))
	require.NoError(t, consumer.Close(patient(t)))
}

// run runs a router until stop is called or the test ends.
func run(t testing.TB, r *router.Router) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		assert.NoError(t, r.Run(ctx))
	}()
	stop = func() {
		cancel()
		<-stopped
	}
	t.Cleanup(stop)
	select {
	case <-r.Running():
	case <-stopped:
		t.FailNow()
	}
	return stop
}
