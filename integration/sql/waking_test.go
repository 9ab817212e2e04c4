package sql_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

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

// BenchmarkWakeUp times a message from the start of Publish to an idle consumer on another client.
func BenchmarkWakeUp(b *testing.B) {
	url := rig.SharedPostgres(b).Database(b)
	from, to := open(b, url), open(b, url)
	consumer := testbus.Consume(b, to, testbus.Group("wake"))
	awaitNumber(b, from.DB(), "SELECT count(*) "+listeners, 2)
	var waits []time.Duration
	for b.Loop() {
		time.Sleep(20*time.Millisecond + rand.N(20*time.Millisecond))
		began := time.Now()
		require.NoError(b, from.Publish(b.Context(), "wake", testbus.Message("up")))
		testbus.Receive(b, consumer, 1)
		waits = append(waits, time.Since(began))
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkIdle reports what consumers with nothing to do cost, CPU in percent of one core.
func BenchmarkIdle(b *testing.B) {
	for _, groups := range []int{1, 100} {
		b.Run(fmt.Sprint("sqlite/groups=", groups), func(b *testing.B) { idle(b, fileURL(b), groups, map[string]func() float64{}) })
		b.Run(fmt.Sprint("postgres/groups=", groups), func(b *testing.B) {
			server := rig.NewPostgres(b, rig.PostgresConfig{Conf: []string{"log_statement = all"}})
			url, admin := server.Database(b), openDB(b, server.URL())
			idle(b, url, groups, map[string]func() float64{
				"statements/s": func() float64 {
					log := server.Log()
					return float64(strings.Count(log, "LOG:  execute") + strings.Count(log, "LOG:  statement") - strings.Count(log, "pg_stat_activity"))
				},
				"server-cpu-%": func() (total float64) {
					var pids string
					require.NoError(b, admin.QueryRowContext(b.Context(),
						"SELECT string_agg(pid::text, ' ') FROM pg_stat_activity WHERE datname <> current_database() AND backend_type = 'client backend'").Scan(&pids))
					for pid := range strings.FieldsSeq(pids) {
						stat, _ := os.ReadFile("/proc/" + pid + "/schedstat") // Only Linux has it.
						field, _, _ := strings.Cut(string(stat), " ")
						nanoseconds, _ := strconv.ParseFloat(field, 64)
						total += nanoseconds / 1e7
					}
					return total
				},
			})
		})
	}
}

// idle reports how fast each meter rises.
func idle(b *testing.B, url string, groups int, meters map[string]func() float64) {
	c := open(b, url)
	for i := range groups {
		testbus.Consume(b, c, testbus.Group(fmt.Sprint("idle", i)))
	}
	time.Sleep(2 * time.Second) // Let the first claims finish.
	before := map[string]float64{}
	for unit, read := range meters {
		before[unit] = read()
	}
	cpuBefore := ownCPU(b)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(ownCPU(b)-cpuBefore).Seconds()/b.Elapsed().Seconds(), "client-cpu-%")
	for unit, read := range meters {
		b.ReportMetric((read()-before[unit])/b.Elapsed().Seconds(), unit)
	}
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
