package rabbitmq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
)

// A first publish is exactly what the marshaler made. A message that Reprise
// stores again also has the envelope, and these headers for what republishing
// would change.
const (
	headerID         = "reprise-id" // given to a message that came with none
	headerExchange   = "reprise-amqp-exchange"
	headerRoutingKey = "reprise-amqp-routing-key"
	headerUserID     = "reprise-amqp-user-id"    // another user's closes the channel
	headerExpiration = "reprise-amqp-expiration" // would cut a delay short
)

// marshal encodes a message, leaving room in the frame for all that retries add.
func (t *Transport) marshal(marshaler wamqp.Marshaler, msg *bus.Message) (amqp.Publishing, error) {
	p, err := marshaler.Marshal(msg)
	if err != nil {
		return p, fmt.Errorf("marshal: %w", err)
	}
	return p, checkPublishing(&p, max(t.frameLimit-envelope.MaxBytes-deathRoom, t.frameLimit/2))
}

// seal returns a message, with an envelope, in the form in which it waits or lies dead.
func seal(p amqp.Publishing, sealed string) amqp.Publishing {
	headers := usersHeaders(p.Headers, 2)
	headers[envelope.Header] = sealed
	setText(headers, headerUserID, p.UserId)
	setText(headers, headerExpiration, p.Expiration)
	p.Headers, p.UserId, p.Expiration, p.DeliveryMode = headers, "", "", amqp.Persistent
	return p
}

func setText(headers amqp.Table, name, value string) {
	if value != "" {
		headers[name] = value
	}
}

// A received message is one that the broker delivered, with what sealing changed
// put back. Its successors are made from this, never from the handler's copy.
type received struct {
	amqp.Delivery
	givenID string
}

func (*received) NativeTo() string { return "rabbitmq" }

// readEnvelope returns the message's envelope, if it has one.
func (r *received) readEnvelope() (bus.Info, bool) {
	return envelope.Decode(headerText(r.Headers, envelope.Header))
}

// unseal undoes seal, once the envelope is known to be meant for its reader.
func (r *received) unseal(l layout, info bus.Info) {
	short := func(name string) string {
		text := headerText(r.Headers, name)
		return text[:min(len(text), maxShortString)]
	}
	r.givenID, r.UserId, r.Expiration = short(headerID), short(headerUserID), short(headerExpiration)
	r.Exchange, r.RoutingKey = l.topics, info.Topic
	if _, ok := r.Headers[headerExchange]; ok {
		r.Exchange, r.RoutingKey = short(headerExchange), short(headerRoutingKey)
	}
}

// successor returns the message as it was received, sealed with info.
func (r *received) successor(l layout, info bus.Info) *parcel {
	p := &parcel{Publishing: seal(r.publishing(), envelope.Encode(info))}
	setText(p.Headers, headerID, r.givenID)
	if r.Exchange != l.topics || r.RoutingKey != info.Topic {
		p.Headers[headerExchange], p.Headers[headerRoutingKey] = r.Exchange, r.RoutingKey
	}
	return p
}

func (r *received) publishing() amqp.Publishing {
	return amqp.Publishing{
		Headers: r.Headers, ContentType: r.ContentType, ContentEncoding: r.ContentEncoding,
		DeliveryMode: r.DeliveryMode, Priority: r.Priority, CorrelationId: r.CorrelationId,
		ReplyTo: r.ReplyTo, Expiration: r.Expiration, MessageId: r.MessageId, Timestamp: r.Timestamp,
		Type: r.Type, UserId: r.UserId, AppId: r.AppId, Body: r.Body,
	}
}

// message decodes a copy of the message. If the marshaler rejects it, the result
// is the error and the raw body with its headers as text.
func (r *received) message(marshaler wamqp.Marshaler) (*bus.Message, error) {
	view := r.Delivery
	view.Acknowledger, view.Body = nil, bytes.Clone(r.Body)
	for name := range r.Headers {
		if internalHeader(name) {
			view.Headers = usersHeaders(r.Headers, 0)
			break
		}
	}
	msg, err := unmarshal(marshaler, view)
	if err != nil {
		// Watermill's marshaler takes only strings, but a user's may want the types.
		var changed bool
		if view.Headers, changed = asText(view.Headers); changed {
			msg, err = unmarshal(marshaler, view)
		}
	}
	if err != nil {
		msg, _ = wamqp.DefaultMarshaler{}.Unmarshal(view) // It cannot fail on text.
	}
	if msg.UUID = cmp.Or(msg.UUID, r.MessageId, r.givenID); msg.UUID == "" {
		r.givenID = bus.NewMessage(nil).UUID
		msg.UUID = r.givenID
	}
	return msg, err
}

func unmarshal(marshaler wamqp.Marshaler, d amqp.Delivery) (msg *bus.Message, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	if msg, err = marshaler.Unmarshal(d); err == nil && msg == nil {
		err = errors.New("it returned no message")
	}
	return msg, err
}

// PropertiesOf returns a message as its publisher sent it: its exchange, routing
// key and properties, and its headers with their AMQP types. Pass the Native of
// a [bus.Info] or a [bus.DeadLetter]. It reports false for another transport's.
func PropertiesOf(native bus.Native) (Properties, bool) {
	r, ok := native.(*received)
	if !ok {
		return Properties{}, false
	}
	p := Properties{Exchange: r.Exchange, RoutingKey: r.RoutingKey, Publishing: r.publishing()}
	p.Headers, p.Body = usersHeaders(r.Headers, 0), bytes.Clone(r.Body)
	return p, true
}

// Properties is a message in AMQP's terms. A transient message is persistent
// once it has been retried.
type Properties struct {
	Exchange, RoutingKey string
	amqp.Publishing
}
