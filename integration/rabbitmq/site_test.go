package rabbitmq_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

// patience is how long a test waits for something that must happen.
const patience = 60 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// A site is one test's virtual host.
type site struct {
	t    *testing.T
	node *rig.Rabbit
	url  string
}

func newSite(t *testing.T, node *rig.Rabbit) *site {
	t.Helper()
	return &site{t: t, node: node, url: node.VHost(t)}
}

// open connects a transport that lasts as long as the test.
func (s *site) open(cfg rabbitmq.Config) *rabbitmq.Transport {
	s.t.Helper()
	return s.openURL(s.url, cfg)
}

func (s *site) openURL(url string, cfg rabbitmq.Config) *rabbitmq.Transport {
	s.t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = quiet
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	tr, err := rabbitmq.New(ctx, url, cfg)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = tr.Close(context.WithoutCancel(ctx)) })
	return tr
}

// serve runs a router until the test ends or stop is called.
func (s *site) serve(tr bus.Transport, wire func(*router.Router)) (stop func()) {
	s.t.Helper()
	r := router.New(tr, router.Logger(quiet))
	wire(r)
	return testbus.Run(s.t, r)
}

func (s *site) declare(tr bus.Transport, group string, patterns ...string) {
	s.t.Helper()
	require.NoError(s.t, tr.Declare(s.t.Context(), bus.Group{Name: group, Patterns: patterns}))
}

// publish sends n messages whose payloads are their numbers.
func (s *site) publish(p bus.Publisher, topic string, n int) []*bus.Message {
	s.t.Helper()
	msgs := numbered(n)
	require.NoError(s.t, p.Publish(s.t.Context(), topic, msgs...))
	return msgs
}

func numbered(n int) []*bus.Message {
	msgs := make([]*bus.Message, n)
	for i := range msgs {
		msgs[i] = bus.NewMessage([]byte(strconv.Itoa(i)))
	}
	return msgs
}

// channel returns a plain client's channel.
func (s *site) channel() *amqp.Channel {
	s.t.Helper()
	conn, err := amqp.Dial(s.url)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s.t, err)
	return ch
}

func (s *site) queues() []rig.Queue {
	s.t.Helper()
	queues, err := s.node.Queues(s.t.Context(), rig.VHostOf(s.url))
	require.NoError(s.t, err)
	return queues
}

// awaitQueue waits for a queue to exist and meet a condition.
func (s *site) awaitQueue(name string, ok func(rig.Queue) bool) {
	s.t.Helper()
	s.awaitQueues(func(queues []rig.Queue) bool {
		return slices.ContainsFunc(queues, func(q rig.Queue) bool { return q.Name == name && ok(q) })
	})
}

// awaitEmpty waits until no queue holds anything.
func (s *site) awaitEmpty() {
	s.t.Helper()
	s.awaitQueues(func(queues []rig.Queue) bool {
		return !slices.ContainsFunc(queues, func(q rig.Queue) bool { return q.Ready+q.Unacked+q.DeadLettering > 0 })
	})
}

func (s *site) awaitQueues(ok func([]rig.Queue) bool) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		queues, err := s.node.Queues(s.t.Context(), rig.VHostOf(s.url))
		require.NoError(t, err)
		assert.True(t, ok(queues), "%+v", queues)
	}, patience, 100*time.Millisecond)
}

// awaitLetters waits for a group to have exactly n dead letters.
func (s *site) awaitLetters(tr bus.Transport, group string, n int) (letters []bus.DeadLetter) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		letters = nil
		for letter, err := range tr.DeadLetters(s.t.Context(), group) {
			require.NoError(t, err)
			letters = append(letters, letter)
		}
		assert.Equal(t, n, len(letters), "dead letters of %s", group)
	}, patience, 50*time.Millisecond)
	return letters
}

// A call is one run of a handler.
type call struct {
	bus.Info
	msg *bus.Message
	at  time.Time
}

// A spy records the calls of a handler.
type spy struct {
	mu    sync.Mutex
	calls []call
}

// handler records each call and then passes it to next, or succeeds if that is nil.
func (s *spy) handler(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		s.mu.Lock()
		s.calls = append(s.calls, call{bus.InfoFrom(ctx), msg, time.Now()})
		s.mu.Unlock()
		if next == nil {
			return nil
		}
		return next(ctx, msg)
	}
}

func (s *spy) seen() []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.calls)
}

// await waits for at least n calls and returns all so far.
func (s *spy) await(t *testing.T, n int) []call {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.GreaterOrEqual(t, len(s.seen()), n, "calls of the handler")
	}, patience, 5*time.Millisecond)
	return s.seen()
}

// failUntil fails every attempt before the given one.
func failUntil(attempt int) bus.Handler {
	return func(ctx context.Context, _ *bus.Message) error {
		if bus.InfoFrom(ctx).Attempt < attempt {
			return assert.AnError
		}
		return nil
	}
}

func alwaysFail(context.Context, *bus.Message) error { return assert.AnError }
