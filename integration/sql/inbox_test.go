package sql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	_ "github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/postgres"
)

const (
	createCounter = "CREATE TABLE counter AS SELECT 0 AS n"
	increment     = "UPDATE counter SET n = n + 1"
	readCounter   = "SELECT n FROM counter"
)

func TestAnInboxCountsExactlyDespiteDuplicatesAndKills(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { countUnderFaults(t, "Inbox", fileURL(t), func() {}) })
	for _, role := range []string{"Inbox", "PgxInbox"} {
		t.Run("postgres/"+role, func(t *testing.T) {
			server := rig.NewPostgres(t, rig.PostgresConfig{})
			countUnderFaults(t, role, server.URL(), func() {
				server.Kill()
				require.NoError(t, server.Start(t.Context()))
			})
		})
	}
}

// countUnderFaults has two workers compete for several copies of each message. Each is killed twice.
func countUnderFaults(t *testing.T, role, url string, killServer func()) {
	const rounds, perRound = 4, 50
	c := open(t, url)
	execute(t, c.DB(), createCounter)
	require.NoError(t, errors.Join(c.Declare(t.Context(), testbus.Group("count")), c.Declare(t.Context(), testbus.Group("counted"))))

	workerURL := url + "?lease=2s"
	workers := testbus.StartWorkers(t, 2, role, workerURL)
	for round := range rounds {
		var msgs []*bus.Message
		for i := range perRound {
			id := strconv.Itoa(round*perRound + i)
			msgs = append(msgs, testbus.Message(id), testbus.Message(id))
		}
		victim := workers[round%2]
		require.NoError(t, c.Publish(testbus.Patient(t), "count", msgs...))
		require.NoError(t, c.Publish(testbus.Patient(t), "count", msgs[:perRound]...))
		awaitNumber(t, c.DB(), fmt.Sprintf("SELECT count(*) FROM counter WHERE n > %d", round*perRound+10), 1)
		victim.Kill()
		if round == 1 {
			killServer()
			c = open(t, url) // The test's own queries do not try again on a dead connection.
		}
		workers[round%2] = testbus.StartWorker(t, role, workerURL)
	}

	awaitNumber(t, c.DB(), rowsOf("count"), 0)
	assert.Equal(t, rounds*perRound, number(t, c.DB(), readCounter))
	assert.Equal(t, rounds*perRound, number(t, c.DB(), rowsOf("counted")), "messages that the handler published")
	assert.Equal(t, rounds*perRound, number(t, c.DB(), "SELECT count(DISTINCT payload) FROM reprise_messages WHERE queue = 'counted'"))
}

func countInInbox(ctx context.Context, c client) error {
	return counting(c, c.Inbox(countInTx(c))).Run(ctx)
}

func countInPgxInbox(ctx context.Context, c client) error {
	return counting(c, c.(*postgres.Transport).PgxInbox(countInPgxTx(c))).Run(ctx)
}

func counting(transport bus.Transport, handler bus.Handler) *router.Router {
	r := router.New(transport, router.Logger(slog.New(slog.DiscardHandler)))
	r.Use(middleware.Retry(middleware.Exponential(10*time.Millisecond, 2, time.Second, 100)))
	r.Handle("count", "count", handler, router.Concurrency(4))
	return r
}

func countInTx(p bus.Publisher) func(context.Context, *sql.Tx, *bus.Message) error {
	return func(ctx context.Context, tx *sql.Tx, msg *bus.Message) error {
		if _, err := tx.ExecContext(ctx, increment); err != nil {
			return err
		}
		return report(ctx, p, msg)
	}
}

func countInPgxTx(p bus.Publisher) func(context.Context, pgx.Tx, *bus.Message) error {
	return func(ctx context.Context, tx pgx.Tx, msg *bus.Message) error {
		if _, err := tx.Exec(ctx, increment); err != nil {
			return err
		}
		return report(ctx, p, msg)
	}
}

// report publishes under a new ID, and then fails the first attempt of one message in ten.
func report(ctx context.Context, p bus.Publisher, msg *bus.Message) error {
	if err := p.Publish(ctx, "counted", bus.NewMessage(msg.Payload)); err != nil {
		return err
	}
	time.Sleep(2 * time.Millisecond) // A kill should find effects that are not yet committed.
	if strings.HasSuffix(msg.UUID, "7") && bus.InfoFrom(ctx).Attempt == 1 {
		return errors.New("a planned failure")
	}
	return nil
}

func TestAnInboxCountsOnceForEachGroupWhicheverTransportDelivers(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, url string) {
		ctx, c := testbus.Patient(t), open(t, url)
		execute(t, c.DB(), createCounter)
		require.NoError(t, c.Declare(ctx, testbus.Group("counted")))
		memory, err := bus.Open(ctx, "memory://")
		require.NoError(t, err)
		testbus.CloseAtEnd(t, memory)
		r := router.New(memory)
		for _, name := range []string{"first", "second"} {
			require.NoError(t, memory.Declare(ctx, bus.Group{Name: name, Patterns: []string{"count"}}))
			r.Handle(name, "count", c.Inbox(countInTx(c)))
		}
		require.NoError(t, memory.Publish(ctx, "count", testbus.Message("a"), testbus.Message("a"), testbus.Message("b")))

		handled, err := r.PullAll(ctx)
		require.NoError(t, err)
		assert.Equal(t, 6, handled)
		assert.Equal(t, 4, number(t, c.DB(), readCounter))
		assert.Equal(t, 4, number(t, c.DB(), rowsOf("counted")))
	})
}
