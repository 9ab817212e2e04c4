package sql_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/transports/postgres"
	"github.com/reprisebus/reprise/transports/sqlite"
)

func TestACallersPoolMayBeTinyAndIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			ctx := testbus.Patient(t)
			pool, err := pgxpool.New(ctx, fmt.Sprint(rig.SharedPostgres(t).Database(t), "?pool_max_conns=", size))
			require.NoError(t, err)
			t.Cleanup(pool.Close)
			c, err := postgres.FromPool(ctx, pool, postgres.Config{})
			require.NoError(t, err)
			workAndClose(t, c)

			var seqScan string
			require.NoError(t, pool.QueryRow(ctx, "SHOW enable_seqscan").Scan(&seqScan))
			assert.Equal(t, "on", seqScan)
		})
	}
}

func TestACallersDBMayBeTinyAndIsLeftOpen(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			onBoth(t, func(t *testing.T, url string) {
				ctx, db := testbus.Patient(t), openDB(t, url)
				db.SetMaxOpenConns(size)
				var c client
				var err error
				if isSQLite(url) {
					c, err = sqlite.FromDB(ctx, db, sqlite.Config{})
				} else {
					c, err = postgres.FromDB(ctx, db, postgres.Config{})
				}
				require.NoError(t, err)
				workAndClose(t, c)
				assert.NoError(t, db.PingContext(ctx))
			})
		})
	}
}

func TestCallsOutliveTheConnectionsInThePool(t *testing.T) {
	t.Parallel()
	ctx, server := testbus.Patient(t), rig.SharedPostgres(t)
	link := rig.NewProxy(t, server.Addr())
	c := open(t, link.URL(server.Database(t)))
	for range 10 {
		link.Cut()
		require.NoError(t, c.Declare(ctx, testbus.Group("cut")))
		link.Cut()
		require.NoError(t, c.Publish(ctx, "cut", bus.NewMessage(nil)))
	}
}

// These are the modes that pgx offers for a pooler without prepared statements.
func TestPostgresNeedsNoPreparedStatements(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_describe", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			workAndClose(t, open(t, rig.SharedPostgres(t).Database(t)+"?default_query_exec_mode="+mode))
		})
	}
}

// workAndClose publishes in a transaction, to more inbox handlers than there may be connections.
// They publish too, and some fail.
func workAndClose(t *testing.T, c client) {
	t.Helper()
	testbus.CloseAtEnd(t, c)
	execute(t, c.DB(), createCounter)
	handlers := []bus.Handler{c.Inbox(countInTx(c))}
	if p, ok := c.(*postgres.Transport); ok {
		handlers = append(handlers, p.PgxInbox(countInPgxTx(c)))
	}
	const each = 10
	counted := testbus.Consume(t, c, bus.Group{Name: "counted", Patterns: []string{"counted"}, Ordered: true})
	for i, handler := range handlers {
		stop := testbus.Run(t, counting(c, handler))
		tx := beginSQL(t, c)
		for n := range each {
			require.NoError(t, tx.Publish(testbus.Patient(t), "count", testbus.Message(strconv.Itoa(i*each+n))))
		}
		require.NoError(t, tx.commit())
		testbus.Receive(t, counted, each)
		stop()
	}
	assert.Equal(t, each*len(handlers), number(t, c.DB(), readCounter))
	require.NoError(t, c.Close(testbus.Patient(t)))
}

func TestPostgresRefusesADatabaseOfAnotherDriver(t *testing.T) {
	_, err := postgres.FromDB(t.Context(), openDB(t, fileURL(t)), postgres.Config{})
	require.ErrorContains(t, err, `sql.Open("pgx", url)`)
}
