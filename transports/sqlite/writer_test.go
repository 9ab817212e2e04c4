package sqlite

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// queueUp starts each write once the one before it is waiting, and then lets them all go.
func queueUp(t *testing.T, d *database, writes ...func()) {
	var running sync.WaitGroup
	d.writer.turn <- struct{}{}
	for i, write := range writes {
		running.Go(write)
		require.Eventually(t, func() bool {
			d.writer.mu.Lock()
			defer d.writer.mu.Unlock()
			return len(d.writer.waiting) > i
		}, time.Minute, time.Millisecond)
	}
	<-d.writer.turn
	running.Wait()
}

func numbersDatabase(t *testing.T) *database {
	d, err := openFile(filepath.Join(t.TempDir(), "bus.db"), false)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	_, err = d.shared.db.ExecContext(t.Context(), `CREATE TABLE numbers (n INTEGER)`)
	require.NoError(t, err)
	return d
}

func TestAWriteThatFailsTakesNoOtherWithIt(t *testing.T) {
	d, failure := numbersDatabase(t), errors.New("no good")
	adding := func(n int, want error) func() {
		return func() {
			assert.Equal(t, want, d.Write(t.Context(), func(c sqlqueue.Conn) error {
				assert.NoError(t, c.Query(t.Context(), `INSERT INTO numbers VALUES ($1)`, nil, n))
				return want
			}))
		}
	}
	queueUp(t, d, adding(1, nil), adding(10, nil), adding(100, failure), adding(1000, nil))

	var sum int
	require.NoError(t, d.shared.db.QueryRowContext(t.Context(), `SELECT sum(n) FROM numbers`).Scan(&sum))
	assert.Equal(t, 1011, sum)
}

func TestADurableWriteIsSyncedWhateverCameBeforeIt(t *testing.T) {
	const normal, full = 1, 2
	d := numbersDatabase(t)
	expecting := func(write func(context.Context, func(sqlqueue.Conn) error) error, want int) func() {
		return func() {
			var level int
			assert.NoError(t, write(t.Context(), func(c sqlqueue.Conn) error {
				return c.Query(t.Context(), `SELECT * FROM pragma_synchronous`, func(row sqlqueue.Row) error { return row.Scan(&level) })
			}))
			assert.Equal(t, want, level)
		}
	}
	for range 3 {
		queueUp(t, d, expecting(d.WriteUnsynced, normal), expecting(d.Write, full))
	}
}
