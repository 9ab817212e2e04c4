package formats_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/integration/rig"
	"github.com/reprisebus/reprise/integration/testbus"
)

// A rabbitSample is part of the broker's own export of definitions, and the queues' messages.
type rabbitSample struct {
	Exchanges []definition    `json:"exchanges"`
	Queues    []definition    `json:"queues"`
	Bindings  []definition    `json:"bindings"`
	Messages  []rabbitMessage `json:"messages"`
}

type definition struct {
	VHost           string     `json:"vhost,omitempty"`
	Name            string     `json:"name,omitempty"`
	Type            string     `json:"type,omitempty"`
	Durable         bool       `json:"durable,omitempty"`
	AutoDelete      bool       `json:"auto_delete,omitempty"`
	Internal        bool       `json:"internal,omitempty"`
	Source          string     `json:"source,omitempty"`
	Destination     string     `json:"destination,omitempty"`
	DestinationType string     `json:"destination_type,omitempty"`
	RoutingKey      string     `json:"routing_key,omitempty"`
	Arguments       amqp.Table `json:"arguments,omitempty"`
}

// A rabbitMessage is loaded by the way that it first came, since a tier passes on its routing keys.
type rabbitMessage struct {
	Queue        string     `json:"queue"`
	Exchange     string     `json:"exchange"`
	RoutingKey   string     `json:"routing_key"`
	DeliveryMode uint8      `json:"delivery_mode"`
	Headers      amqp.Table `json:"headers"`
	Body         []byte     `json:"body"`
}

func TestRabbitMQQueuesOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	node := sharedNode(t)
	eachSample(t, "rabbitmq.json", func(t *testing.T) []byte {
		url := node.VHost(t)
		transport := testbus.Open(t, url)
		fill(t, transport)
		closeNow(t, transport)
		messages := takeMessages(t, node, url)
		sample := exportDefinitions(t, node, url)
		sample.Messages = messages
		return toJSON(t, sample)
	}, func(t *testing.T, text []byte) {
		url, sample := node.VHost(t), fromJSON[rabbitSample](t, text)
		ch := channel(t, url)
		declare(t, ch, sample)
		loaded := time.Now()
		for _, m := range sample.Messages {
			send(t, ch, m.Exchange, m.RoutingKey, amqp.Publishing{DeliveryMode: m.DeliveryMode, Headers: integers(m.Headers), Body: m.Body})
		}
		drain(t, testbus.Open(t, url), loaded)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			queues, err := node.Queues(t.Context(), rig.VHostOf(url))
			require.NoError(c, err)
			for _, q := range queues {
				require.Zero(c, q.Ready+q.Unacked+q.DeadLettering, "messages in %s that were never read", q.Name)
			}
		}, testbus.Patience, 100*time.Millisecond)
	})
}

func channel(t *testing.T, url string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // A refusal has closed it already.
	ch, err := conn.Channel()
	require.NoError(t, err)
	require.NoError(t, ch.Confirm(false))
	return ch
}

func send(t *testing.T, ch *amqp.Channel, exchange, key string, p amqp.Publishing) {
	t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	require.NoError(t, err)
	require.True(t, confirm.Wait())
}

func takeMessages(t *testing.T, node *rig.Rabbit, url string) (messages []rabbitMessage) {
	t.Helper()
	queues, err := node.Queues(t.Context(), rig.VHostOf(url))
	require.NoError(t, err)
	ch := channel(t, url)
	for _, q := range queues {
		if q.Ready == 0 {
			continue
		}
		// A queue with a single active consumer refuses Get.
		deliveries, err := ch.Consume(q.Name, "", false, false, false, false, nil)
		require.NoError(t, err)
		for range q.Ready {
			select {
			case d := <-deliveries:
				require.NotContains(t, d.Headers, "x-death", "it left its first tier before the sample was taken")
				delete(d.Headers, "x-delivery-count") // The broker adds it on the way out.
				messages = append(messages, rabbitMessage{q.Name, d.Exchange, d.RoutingKey, d.DeliveryMode, d.Headers, d.Body})
			case <-time.After(delay):
				t.Fatalf("a message left %s before the sample was taken", q.Name)
			}
		}
	}
	return messages
}

func exportDefinitions(t *testing.T, node *rig.Rabbit, url string) rabbitSample {
	t.Helper()
	path := filepath.Join(t.TempDir(), "definitions.json")
	_, err := node.Ctl(t.Context(), "export_definitions", path)
	require.NoError(t, err)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	sample := fromJSON[rabbitSample](t, text)
	for _, list := range []*[]definition{&sample.Exchanges, &sample.Queues, &sample.Bindings} {
		*list = slices.DeleteFunc(*list, func(d definition) bool { return d.VHost != rig.VHostOf(url) })
		for i := range *list {
			(*list)[i].VHost = ""
		}
	}
	return sample
}

func declare(t *testing.T, ch *amqp.Channel, sample rabbitSample) {
	t.Helper()
	for _, e := range sample.Exchanges {
		require.NoError(t, ch.ExchangeDeclare(e.Name, e.Type, e.Durable, e.AutoDelete, e.Internal, false, e.Arguments))
	}
	for _, q := range sample.Queues {
		_, err := ch.QueueDeclare(q.Name, q.Durable, q.AutoDelete, false, false, integers(q.Arguments))
		require.NoError(t, err)
	}
	for _, b := range sample.Bindings {
		bind := ch.QueueBind
		if b.DestinationType == "exchange" {
			bind = ch.ExchangeBind
		}
		require.NoError(t, bind(b.Destination, b.RoutingKey, b.Source, false, b.Arguments))
	}
}

// integers gives a table's numbers back the type that JSON lost.
func integers(table amqp.Table) amqp.Table {
	for name, value := range table {
		if number, ok := value.(float64); ok {
			table[name] = int64(number)
		}
	}
	return table
}
