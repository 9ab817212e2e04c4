package rabbitmq_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	wm "github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/message/subscriber"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/rabbitmq"
	"github.com/reprisebus/reprise/transports/watermill"
)

// The steps are those of docs/watermill-migration.md. The billing service moves, with orders
// waiting each time, while the services on either side of it stay on Watermill.
func TestAWatermillServiceMovesOverOnItsOwnQueues(t *testing.T) {
	s := onMain(t)
	neighbours := newNeighbours(s)
	config := watermillConfig(s, "billing")
	var cardWorks atomic.Bool
	charge := func(order *message.Message) ([]*message.Message, error) {
		switch attempt := bus.InfoFrom(order.Context()).Attempt; {
		case order.UUID == "flaky" && attempt < 3:
			return nil, errors.New("the bank is busy")
		case order.UUID == "declined" && !cardWorks.Load():
			return nil, errors.New("card declined")
		}
		return []*message.Message{message.NewMessage(wm.NewUUID(), nil)}, nil
	}

	// The service as it was.
	oldPub, oldSub := watermillPubSub(s, config)
	stop := runOnWatermill(t, oldPub, oldSub, charge)
	neighbours.order("a")
	neighbours.awaitInvoices("a")
	s.awaitEmpty()
	stop()
	neighbours.orderWhileDown("b", "c")

	// Step 1: a transport on the same queues.
	tr := s.open(rabbitmq.Config{Groups: map[string]rabbitmq.GroupConfig{"billing": {Topology: &config}}})

	// Step 2: Watermill's router on that transport.
	sub, err := watermill.NewSubscriber(tr, watermill.SubscriberConfig{GroupName: func(string) string { return "billing" }, Logger: quiet})
	require.NoError(t, err)
	stop = runOnWatermill(t, watermill.NewPublisher(tr.PublisherFor(config), watermill.PublisherConfig{}), sub, charge)
	neighbours.awaitInvoices("b", "c")
	s.awaitEmpty()
	stop()
	neighbours.orderWhileDown("d", "flaky", "declined")

	// Step 3: the same handler and middleware on Reprise's router.
	s.serve(tr, func(r *router.Router) {
		r.Use(middleware.Retry(middleware.Delays(10*time.Millisecond, 20*time.Millisecond)))
		r.Use(watermill.Middleware(wmiddleware.CorrelationID))
		r.Handle("billing", "orders", watermill.PublishingHandler(tr.PublisherFor(config), "invoices", charge))
	})
	neighbours.awaitInvoices("d", "flaky")
	letter := s.awaitLetters(tr, "billing", 1)[0]
	assert.Equal(t, "declined", letter.Message.UUID)
	assert.Equal(t, "orders", letter.Topic)
	assert.Equal(t, 3, letter.Attempts)
	assert.Equal(t, "card declined", letter.Error)

	// Step 4: a replay in place of a poison queue.
	cardWorks.Store(true)
	_, err = tr.Replay(t.Context(), "billing", bus.All())
	require.NoError(t, err)
	neighbours.awaitInvoices("declined")
	s.awaitEmpty()
}

// neighbours are the Watermill services that place orders and read invoices.
type neighbours struct {
	*site
	orders   message.Publisher
	invoices <-chan *message.Message
}

func newNeighbours(s *site) *neighbours {
	pub, sub := watermillPubSub(s, watermillConfig(s, "mail"))
	invoices, err := sub.Subscribe(s.t.Context(), "invoices")
	require.NoError(s.t, err)
	return &neighbours{s, pub, invoices}
}

func (n *neighbours) order(ids ...string) {
	for _, id := range ids {
		msg := message.NewMessage(id, nil)
		wmiddleware.SetCorrelationID(id, msg)
		require.NoError(n.t, n.orders.Publish("orders", msg))
	}
}

// orderWhileDown leaves orders waiting in the queue that Watermill declared.
func (n *neighbours) orderWhileDown(ids ...string) {
	n.order(ids...)
	n.awaitQueue("orders_billing", func(q rig.Queue) bool { return q.Ready == len(ids) })
}

func (n *neighbours) awaitInvoices(orders ...string) {
	n.t.Helper()
	invoices, _ := subscriber.BulkRead(n.invoices, len(orders), patience)
	var invoiced []string
	for _, invoice := range invoices {
		invoiced = append(invoiced, wmiddleware.MessageCorrelationID(invoice))
	}
	require.ElementsMatch(n.t, orders, invoiced)
}

func watermillConfig(s *site, service string) wamqp.Config {
	return wamqp.NewDurablePubSubConfig(s.url, wamqp.GenerateQueueNameTopicNameWithSuffix(service))
}

func watermillPubSub(s *site, config wamqp.Config) (message.Publisher, message.Subscriber) {
	pub, err := wamqp.NewPublisher(config, wm.NopLogger{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = pub.Close() })
	sub, err := wamqp.NewSubscriber(config, wm.NopLogger{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = sub.Close() })
	return pub, sub
}

// runOnWatermill runs the billing service on Watermill's router.
func runOnWatermill(t *testing.T, pub message.Publisher, sub message.Subscriber, charge message.HandlerFunc) (stop func()) {
	r := message.NewDefaultRouter(wm.NopLogger{})
	r.AddMiddleware(wmiddleware.CorrelationID)
	r.AddHandler("charge", "orders", sub, "invoices", pub, charge)
	stopped := make(chan error, 1)
	go func() { stopped <- r.Run(t.Context()) }()
	select {
	case <-r.Running():
	case err := <-stopped:
		require.FailNow(t, "Watermill's router did not start", "%v", err)
	}
	return func() { require.NoError(t, errors.Join(r.Close(), <-stopped)) }
}
