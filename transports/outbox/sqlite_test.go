package outbox_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/outbox"
	"github.com/reprisebus/reprise/transports/sqlite"
)

// onSQLite returns an outbox whose store is a file in dir.
func onSQLite(t *testing.T, dir string, to *broker) (*outbox.Outbox, *sqlite.Transport) {
	t.Helper()
	store, err := sqlite.New(t.Context(), "sqlite://"+filepath.Join(dir, "shop.db"), sqlite.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close(context.WithoutCancel(t.Context()))) })
	o, err := outbox.New(t.Context(), store, outbox.Config{Destination: to, Logger: quiet})
	require.NoError(t, err)
	return o, store
}

func (b *broker) await(t *testing.T, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(b.taken.all()) >= n }, time.Minute, 5*time.Millisecond)
}

func TestOnlyWhatATransactionCommitsIsForwarded(t *testing.T) {
	t.Parallel()
	broker := newBroker()
	o, store := onSQLite(t, t.TempDir(), broker)
	run(t, o)
	publish := func(id string, end func(*sql.Tx) error) {
		tx, err := store.DB().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, o.Through(store.InTx(tx)).Publish(t.Context(), placed, message(id, "ann")))
		require.NoError(t, end(tx))
	}
	publish("rolled back", (*sql.Tx).Rollback)
	publish("committed", (*sql.Tx).Commit)

	broker.await(t, 1)
	assert.Equal(t, []string{"committed"}, broker.ids())
}

func TestAGroupThatTakesEveryTopicSeesNoneOfTheOutbox(t *testing.T) {
	t.Parallel()
	broker := newBroker()
	o, store := onSQLite(t, t.TempDir(), broker)
	audit, err := store.Consume(t.Context(), bus.Group{Name: "audit", Patterns: []string{"#"}}, bus.ConsumeOptions{Concurrency: 1, Pull: true})
	require.NoError(t, err)
	require.NoError(t, o.Publish(t.Context(), placed, message("forwarded", "")))
	require.NoError(t, store.Publish(t.Context(), placed, message("local", "")))

	d, err := audit.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "local", d.Message().UUID)
	_, err = audit.Next(t.Context())
	assert.ErrorIs(t, err, bus.ErrEmpty)

	run(t, o)
	broker.await(t, 1)
	assert.Equal(t, []string{"forwarded"}, broker.ids())
}

func TestTwoRunsOnOneStoreSendEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	dir, broker, msgs := t.TempDir(), newBroker(), numbered(400, 20)
	first, _ := onSQLite(t, dir, broker)
	second, _ := onSQLite(t, dir, broker)
	stopFirst, stopSecond := run(t, first), run(t, second)
	require.NoError(t, first.Publish(t.Context(), placed, msgs[:200]...))
	require.NoError(t, second.Publish(t.Context(), placed, msgs[200:]...))

	broker.await(t, len(msgs))
	stopFirst()
	stopSecond()
	broker.assertInOrder(t, msgs)
}
