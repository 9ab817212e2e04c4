package watermill_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/memory"
	_ "github.com/reprisebus/reprise/transports/sqlite"
	"github.com/reprisebus/reprise/transports/watermill"
)

var (
	billingGroup = bus.Group{Name: "billing", Patterns: []string{"orders"}}
	errDown      = errors.New("down")
)

func overGoChannel(t testing.TB) watermill.Config {
	pubSub, store := gochannel.NewGoChannel(gochannel.Config{}, nil), memory.New()
	t.Cleanup(func() { assert.NoError(t, errors.Join(pubSub.Close(), store.Close(context.Background()))) })
	return watermill.Config{
		Publisher:  pubSub,
		Subscriber: func(string) (message.Subscriber, error) { return pubSub, nil },
		Store:      store,
		Unroutable: bus.DropUnroutable,
		Logger:     quiet,
	}
}

func wrap(t *testing.T, config watermill.Config) *watermill.Transport {
	t.Helper()
	transport, err := watermill.New(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.Background())) })
	return transport
}

func join(t *testing.T, transport bus.Transport, group bus.Group) bus.Consumer {
	t.Helper()
	consumer, err := transport.Consume(t.Context(), group, bus.ConsumeOptions{Concurrency: 4})
	require.NoError(t, err)
	return consumer
}

func next(t *testing.T, consumer bus.Consumer) bus.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	d, err := consumer.Next(ctx)
	require.NoError(t, err)
	return d
}

// A puppet is a Pub/Sub that a test works by hand, beside a store that it can break.
type puppet struct {
	bus.Transport
	subscriptions chan chan *message.Message
	published     chan *message.Message
	down          atomic.Bool
	calls         atomic.Int32 // of those that down would fail
}

func newPuppet(t *testing.T) (*puppet, watermill.Config) {
	config := overGoChannel(t)
	p := &puppet{Transport: config.Store, subscriptions: make(chan chan *message.Message, 16), published: make(chan *message.Message, 16)}
	config.Publisher, config.Store = puppetPubSub{p}, p
	config.Subscriber = func(string) (message.Subscriber, error) { return puppetPubSub{p}, nil }
	return p, config
}

func (p *puppet) fails() bool {
	p.calls.Add(1)
	return p.down.Load()
}

func (p *puppet) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	if p.fails() {
		return errDown
	}
	return p.Transport.PublishAfter(ctx, delay, topic, msgs...)
}

func (p *puppet) AddDeadLetters(ctx context.Context, group string, letters ...bus.DeadLetter) error {
	if p.fails() {
		return errDown
	}
	return p.Transport.AddDeadLetters(ctx, group, letters...)
}

// send hands a message to the oldest subscription that the test has not used.
func (p *puppet) send() *message.Message {
	msg := bus.NewMessage([]byte("book"))
	<-p.subscriptions <- msg
	return msg
}

// A puppetPubSub is a puppet as Watermill sees it.
type puppetPubSub struct{ *puppet }

func (p puppetPubSub) Publish(_ string, msgs ...*message.Message) error {
	if p.fails() {
		return errDown
	}
	for _, msg := range msgs {
		p.published <- msg
	}
	return nil
}

// Subscribe's channel closes when ctx ends, or when the test sends nil.
func (p puppetPubSub) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	in, out := make(chan *message.Message), make(chan *message.Message)
	p.subscriptions <- in
	go func() {
		defer close(out)
		for {
			select {
			case msg := <-in:
				if msg == nil {
					return
				}
				out <- msg
			case <-ctx.Done():
				return
			}
		}
	}()
	return out, nil
}

func (puppetPubSub) Close() error { return nil }

func answered(signal <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestReportingOrParkingTheUnroutableIsRefusedAtStartUp(t *testing.T) {
	for _, policy := range []bus.UnroutablePolicy{bus.RefuseUnroutable, bus.ParkUnroutable} {
		config := overGoChannel(t)
		config.Unroutable = policy
		_, err := watermill.New(t.Context(), config)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}

func TestAClosedStoreFailsTheStartUp(t *testing.T) {
	config := overGoChannel(t)
	require.NoError(t, config.Store.Close(t.Context()))
	_, err := watermill.New(t.Context(), config)
	assert.ErrorIs(t, err, bus.ErrClosed)
}

func TestSubscribingTwiceToGoChannelIsRefused(t *testing.T) {
	config := overGoChannel(t)
	config.Subscriptions = 2
	_, err := wrap(t, config).Consume(t.Context(), billingGroup, bus.ConsumeOptions{Concurrency: 2})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestDeclaringIsRefusedIfNothingWouldKeepTheMessages(t *testing.T) {
	_, config := newPuppet(t)
	assert.ErrorIs(t, wrap(t, config).Declare(t.Context(), billingGroup), errors.ErrUnsupported)

	config.Volatile = true
	assert.NoError(t, wrap(t, config).Declare(t.Context(), billingGroup))
}

func TestATopicIsSubscribedToOnceByDefaultAndNeverPastTheConcurrency(t *testing.T) {
	for subscriptions, want := range map[int]int{0: 1, 3: 3, 10: 4} {
		p, config := newPuppet(t)
		config.Subscriptions = subscriptions
		join(t, wrap(t, config), bus.Group{Name: "billing", Patterns: []string{"orders", "orders"}})
		assert.Len(t, p.subscriptions, want)
	}
}

func TestTheSourceIsAckedOnlyOnceAFailingStoreHasTheSuccessor(t *testing.T) {
	for name, verb := range map[string]func(bus.Delivery){
		"retry":       func(d bus.Delivery) { d.Retry(time.Hour, d.Info()) },
		"dead letter": func(d bus.Delivery) { d.DeadLetter(d.Info().WithFailure(errDown)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, config := newPuppet(t)
				consumer := join(t, wrap(t, config), billingGroup)
				p.down.Store(true)
				msg := p.send()
				verb(next(t, consumer))

				time.Sleep(time.Minute)
				assert.False(t, answered(msg.Acked()) || answered(msg.Nacked()))
				assert.Less(t, p.calls.Load(), int32(70), "the store's attempts must be paced")

				p.down.Store(false)
				time.Sleep(5 * time.Second)
				assert.True(t, answered(msg.Acked()))
			})
		})
	}
}

func TestAFailingStoreStopsTheIntakeAndCloseGivesTheMessagesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, config := newPuppet(t)
		consumer := join(t, wrap(t, config), billingGroup)
		subscription := <-p.subscriptions
		p.down.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		var sent []*message.Message
		for len(sent) < 1000 {
			sent = append(sent, bus.NewMessage(nil))
			subscription <- sent[len(sent)-1]
			d, err := consumer.Next(ctx)
			if err != nil {
				break
			}
			d.Retry(0, d.Info())
		}
		assert.Less(t, len(sent), 300)

		require.ErrorIs(t, consumer.Close(ctx), context.DeadlineExceeded)
		for _, msg := range sent {
			require.True(t, answered(msg.Nacked()))
		}
	})
}

func TestRetriesAndReplaysAreNeverPublishedToTheSource(t *testing.T) {
	p, config := newPuppet(t)
	transport := wrap(t, config)
	consumer := join(t, transport, billingGroup)
	msg := p.send()
	d := next(t, consumer)
	d.Retry(0, d.Info())
	d = next(t, consumer)
	d.DeadLetter(d.Info().WithFailure(errDown))
	require.NoError(t, consumer.Close(t.Context()))

	_, err := transport.Replay(t.Context(), "billing", bus.All())
	require.NoError(t, err)
	assert.Equal(t, msg.UUID, next(t, join(t, transport, billingGroup)).Message().UUID)
	assert.Empty(t, p.published)
}

func TestAScheduledMessageOutlastsAnOutageOfTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, config := newPuppet(t)
		msg := bus.NewMessage([]byte("book"))
		require.NoError(t, wrap(t, config).PublishAfter(t.Context(), time.Hour, "orders", msg))
		p.down.Store(true)
		time.Sleep(24 * time.Hour)
		assert.Less(t, p.calls.Load(), int32(2*24*60))

		p.down.Store(false)
		assert.True(t, msg.Equals(<-p.published))
	})
}

func TestASubscriptionThatEndsIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, config := newPuppet(t)
		consumer := join(t, wrap(t, config), billingGroup)
		<-p.subscriptions <- nil

		assert.Equal(t, p.send().UUID, next(t, consumer).Message().UUID)
	})
}

func TestAForeignMessagePastTheLimitsSurvivesRetryAndReplay(t *testing.T) {
	config := overGoChannel(t)
	transport := wrap(t, config)
	consumer := join(t, transport, billingGroup)
	large := strings.Repeat("v", bus.MaxMetadataBytes)
	foreign := message.NewMessage("", []byte("book"))
	foreign.Metadata = message.Metadata{"large": large, "reprise-envelope": "{}"}
	require.NoError(t, config.Publisher.Publish("orders", foreign))

	d := next(t, consumer)
	want := d.Message()
	assert.NotEmpty(t, want.UUID)
	assert.Equal(t, message.Metadata{"large": large}, want.Metadata)
	d.Retry(0, d.Info())
	d = next(t, consumer)
	d.DeadLetter(d.Info().WithFailure(errDown))
	require.NoError(t, consumer.Close(t.Context()))

	n, err := transport.Replay(t.Context(), "billing", bus.All(bus.ByID(want.UUID), bus.ByTopic("orders")))
	require.NoError(t, err)
	require.Equal(t, 1, n)
	d = next(t, join(t, transport, billingGroup))
	assert.True(t, want.Equals(d.Message()))
	assert.Equal(t, bus.Info{Topic: "orders", Group: "billing", Attempt: 1}, d.Info())
}

func TestWildcardGroupsOfASQLStoreSeeNoRetries(t *testing.T) {
	store, err := bus.Open(t.Context(), "sqlite://"+filepath.ToSlash(filepath.Join(t.TempDir(), "bus.db")))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close(context.Background())) })
	audit, err := store.Consume(t.Context(), bus.Group{Name: "audit", Patterns: []string{"#"}}, bus.ConsumeOptions{Concurrency: 1, Pull: true})
	require.NoError(t, err)
	config := overGoChannel(t)
	config.Store = store
	transport := wrap(t, config)
	consumer := join(t, transport, billingGroup)

	require.NoError(t, transport.PublishAfter(t.Context(), 0, "orders", bus.NewMessage(nil)))
	d := next(t, consumer)
	d.Retry(0, d.Info())
	next(t, consumer).Ack()

	_, err = audit.Next(t.Context())
	assert.ErrorIs(t, err, bus.ErrEmpty)
}
