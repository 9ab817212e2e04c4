package outbox_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
	"github.com/reprisebus/reprise/transports/outbox"
)

const (
	placed = "order.placed"
	// unwanted is the topic that a broker refuses until it relents.
	unwanted = "order.unwanted"
	// wholeSchedule is how long the default schedule lasts.
	wholeSchedule = 93*time.Hour + 59*time.Minute + 10*time.Second
)

var (
	errDown = errors.New("the broker is down")
	quiet   = slog.New(slog.DiscardHandler)
)

// A record is a list that goroutines share.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// A broker is a destination that a test can break.
type broker struct {
	bus.PublishFunc
	down, stalled, relented atomic.Bool
	sends, pings            atomic.Int64
	taken                   record[bus.Outgoing]
}

func newBroker() *broker {
	b := &broker{}
	b.PublishFunc = func(ctx context.Context, out bus.Outgoing) error {
		b.sends.Add(1)
		switch {
		case b.down.Load():
			return errDown
		case b.stalled.Load():
			<-ctx.Done()
			return ctx.Err()
		case out.Topic == unwanted && !b.relented.Load():
			return bus.ErrUnroutable
		}
		b.taken.add(out)
		return nil
	}
	return b
}

func (*broker) String() string { return "test://broker" }

func (b *broker) Ping(context.Context) error {
	b.pings.Add(1)
	if b.down.Load() {
		return errDown
	}
	return nil
}

func (b *broker) ids() (ids []string) {
	for _, out := range b.taken.all() {
		ids = append(ids, out.Messages[0].UUID)
	}
	return ids
}

// assertInOrder checks that the broker took each of msgs once and in its key's order.
func (b *broker) assertInOrder(t *testing.T, msgs []*bus.Message) {
	t.Helper()
	want, got := map[string][]string{}, map[string][]string{}
	for _, msg := range msgs {
		want[bus.KeyOf(msg)] = append(want[bus.KeyOf(msg)], msg.UUID)
	}
	for _, out := range b.taken.all() {
		msg := out.Messages[0]
		got[bus.KeyOf(msg)] = append(got[bus.KeyOf(msg)], msg.UUID)
	}
	assert.Equal(t, want, got)
}

// A meteredStore counts the consumers that are opened on it, and the deliveries that they take.
type meteredStore struct {
	bus.Transport
	consumers, deliveries atomic.Int64
}

func (s *meteredStore) Consume(ctx context.Context, g bus.Group, opts bus.ConsumeOptions) (bus.Consumer, error) {
	s.consumers.Add(1)
	c, err := s.Transport.Consume(ctx, g, opts)
	return meteredConsumer{c, s}, err
}

type meteredConsumer struct {
	bus.Consumer
	store *meteredStore
}

func (c meteredConsumer) Next(ctx context.Context) (bus.Delivery, error) {
	d, err := c.Consumer.Next(ctx)
	if err == nil {
		c.store.deliveries.Add(1)
	}
	return d, err
}

// A fixture is an outbox between a store in memory and a broker, in virtual time.
type fixture struct {
	*testing.T
	store  *meteredStore
	broker *broker
	events record[outbox.Event]
	config outbox.Config // for start
	outbox *outbox.Outbox
}

func inVirtualTime(t *testing.T, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, store: &meteredStore{Transport: memory.New()}, broker: newBroker()}
		f.config = outbox.Config{Destination: f.broker, OnEvent: f.events.add, Logger: quiet}
		t.Cleanup(func() { assert.NoError(t, f.store.Close(context.WithoutCancel(t.Context()))) })
		test(f)
	})
}

func (f *fixture) start() (stop func()) {
	f.Helper()
	var err error
	f.outbox, err = outbox.New(f.Context(), f.store, f.config)
	require.NoError(f, err)
	return run(f.T, f.outbox)
}

// run forwards until the test ends or stop is called.
func run(t *testing.T, o *outbox.Outbox) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- o.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-stopped)
	})
	t.Cleanup(stop)
	return stop
}

// publish returns once the outbox has done all that it does at once.
func (f *fixture) publish(topic string, msgs ...*bus.Message) {
	f.Helper()
	require.NoError(f, f.outbox.Publish(f.Context(), topic, msgs...))
	synctest.Wait()
}

func (f *fixture) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) letters(filters ...bus.Filter) (letters []bus.DeadLetter) {
	f.Helper()
	for letter, err := range f.outbox.DeadLetters(f.Context(), filters...) {
		require.NoError(f, err)
		letters = append(letters, letter)
	}
	return letters
}

func message(id, key string) *bus.Message {
	msg := bus.NewMessage([]byte("payload of " + id))
	msg.UUID = id
	bus.SetKey(msg, key)
	return msg
}

// numbered deals n messages out among some keys.
func numbered(n, keys int) []*bus.Message {
	msgs := make([]*bus.Message, n)
	for i := range msgs {
		msgs[i] = message(strconv.Itoa(i), strconv.Itoa(i%keys))
	}
	return msgs
}
