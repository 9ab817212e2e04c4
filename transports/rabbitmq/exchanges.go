package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// PublisherFor returns a publisher to exchanges of your own, with the same
// confirms and reconnecting as the transport's. It reads these fields of topology:
//
//   - Exchange.GenerateName names a topic's exchange. If Exchange.Type is set, the
//     exchange is declared on first use, by the TopologyBuilder.
//   - Publish.GenerateRoutingKey; without it the key is the topic.
//   - Marshaler; without it, the transport's.
//
// A headers exchange routes on the metadata. PublishAfter is refused.
func (t *Transport) PublisherFor(topology wamqp.Config) bus.Publisher {
	return &exchangePublisher{t, &topology}
}

type exchangePublisher struct {
	transport *Transport
	topology  *wamqp.Config // a pointer, so that printing shows no password in it
}

func (e *exchangePublisher) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	t, topology := e.transport, e.topology
	if topology.Exchange.GenerateName == nil {
		return errors.New("rabbitmq: PublisherFor needs Exchange.GenerateName")
	}
	to := address{exchange: topology.Exchange.GenerateName(topic), key: topic}
	if topology.Publish.GenerateRoutingKey != nil {
		to.key = topology.Publish.GenerateRoutingKey(topic)
	}
	if size := max(len(to.exchange), len(to.key)); size > maxShortString {
		return fmt.Errorf("the exchange name or routing key is %w: %d bytes, and the limit is %d", bus.ErrTooLarge, size, maxShortString)
	}
	if to.exchange != "" && topology.Exchange.Type != "" && !t.config.NoDeclare {
		to.declare = func(ch *amqp.Channel) error { return builderOf(*topology).ExchangeDeclare(ch, to.exchange, *topology) }
	}
	return t.publish(ctx, cmp.Or(topology.Marshaler, t.config.Marshaler), 0, topic, msgs, func(parcels []*parcel) {
		t.sendNow(ctx, to, topic, parcels)
	})
}

func (*exchangePublisher) PublishAfter(context.Context, time.Duration, string, ...*bus.Message) error {
	return fmt.Errorf("rabbitmq: scheduling to an exchange of your own: %w, because a message that it "+
		"could not route would freeze a tier for everyone; schedule to a group that passes it on", errors.ErrUnsupported)
}

// Ping and String let an outbox watch and name its destination.
func (e *exchangePublisher) Ping(ctx context.Context) error { return e.transport.Ping(ctx) }
func (e *exchangePublisher) String() string                 { return e.transport.String() }
