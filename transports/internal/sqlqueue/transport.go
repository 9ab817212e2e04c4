package sqlqueue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// Transport is a [bus.Transport] on a SQL database.
type Transport struct {
	db       Database
	dialect  Dialect
	sql      statements
	config   Config
	instance string // names this transport's temporary queues

	routes      atomic.Pointer[routes]
	alarms      alarms
	uncommitted chan *call
	watching    atomic.Bool
	outage      atomic.Pointer[error] // the latest failure that is being waited out

	calls             *tasks.Calls
	consumers, chores tasks.Group
	closing           context.Context // ends when Close is called
	life              context.Context // ends when Close has waited for work in flight
	shut, end         context.CancelFunc
	close             sync.Once

	mu        sync.Mutex
	temporary map[string]bus.Group // by queue
	present   map[*consumer]bool
}

var _ bus.Transport = (*Transport)(nil)

// New migrates the schema, waiting for the database until ctx ends. It closes db if it fails.
func New(ctx context.Context, db Database, dialect Dialect, cfg Config) (*Transport, error) {
	t := &Transport{
		db: db, dialect: dialect, sql: newStatements(dialect), config: cfg,
		instance:    strings.ToLower(rand.Text()[:12]),
		alarms:      alarms{byQueue: map[string][]*alarm{}},
		uncommitted: make(chan *call, commitMessages),
		present:     map[*consumer]bool{},
		temporary:   map[string]bus.Group{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	t.closing, t.shut = context.WithCancel(t.life)
	t.calls = tasks.NewCalls(t.closing, dialect.Name)
	err := t.config.complete()
	if err == nil {
		err = t.persist(ctx, t.migrate)
	}
	if err != nil {
		_ = t.Close(ctx)
		return nil, t.explain(err)
	}
	t.chores.Start(t.commitCalls)
	for _, chore := range []func(context.Context){t.poll, t.releaseScheduled, t.keepUp} {
		t.chores.Start(func() { chore(t.closing) })
	}
	t.chores.Start(func() { db.Listen(t.closing, t.alarms.ring) })
	return t, nil
}

// Ping implements [bus.Transport].
func (t *Transport) Ping(ctx context.Context) error {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	return t.explain(t.db.Read(ctx, func(conn Conn) error { return conn.Query(ctx, routesVersion, nil) }))
}

// Close implements [bus.Transport]. It waits at most 5 s for work in flight. A
// pool or database that the caller gave stays open.
func (t *Transport) Close(ctx context.Context) (err error) {
	t.close.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, tasks.CloseTime)
		defer cancel()
		t.shut()
		calls, consumers := t.calls.Stop(), t.consumers.Stop()
		_ = tasks.Wait(ctx, calls) // Those cut short report it themselves.
		if waitErr := tasks.Wait(ctx, consumers); waitErr != nil {
			err = fmt.Errorf("close: some messages will come again when their leases end: %w", t.explain(waitErr))
		}
		t.mu.Lock()
		temporary := slices.Collect(maps.Keys(t.temporary))
		t.mu.Unlock()
		_ = t.deleteQueues(ctx, temporary) // They expire if this fails.

		t.end()
		<-consumers
		<-t.chores.Stop()
		err = errors.Join(err, t.db.Close())
	})
	return err
}

// explain names the database in an error, and the outage that a deadline passed in.
func (t *Transport) explain(err error) error {
	if err == nil {
		return nil
	}
	if outage := t.outage.Load(); outage != nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) {
		err = fmt.Errorf("%w while the database was unavailable: %s", err, (*outage).Error())
	}
	return fmt.Errorf("%s: %w", t.dialect.Name, err)
}

// read and write are a user's call on the database, which waits out an outage.
func (t *Transport) read(ctx context.Context, statements func(context.Context, Conn) error) error {
	return t.call(ctx, t.db.Read, statements)
}

func (t *Transport) write(ctx context.Context, statements func(context.Context, Conn) error) error {
	return t.call(ctx, t.db.Write, statements)
}

func (t *Transport) call(ctx context.Context, run func(context.Context, func(Conn) error) error, statements func(context.Context, Conn) error) error {
	if err := t.calls.Admit(ctx); err != nil {
		return err
	}
	defer t.calls.Leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
	return t.explain(t.persist(ctx, func(ctx context.Context) error {
		return run(ctx, func(conn Conn) error { return statements(ctx, conn) })
	}))
}
