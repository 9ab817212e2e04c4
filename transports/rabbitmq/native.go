package rabbitmq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// exported is what an export's "native" member holds: all that a [bus.Message] leaves out.
type exported struct {
	Exchange        string           `json:"exchange"`
	RoutingKey      string           `json:"routing_key"`
	Headers         map[string]typed `json:"headers,omitempty"` // those that are not strings
	ContentType     string           `json:"content_type,omitempty"`
	ContentEncoding string           `json:"content_encoding,omitempty"`
	Priority        uint8            `json:"priority,omitempty"`
	CorrelationID   string           `json:"correlation_id,omitempty"`
	ReplyTo         string           `json:"reply_to,omitempty"`
	Expiration      string           `json:"expiration,omitempty"`
	MessageID       string           `json:"message_id,omitempty"`
	Timestamp       time.Time        `json:"timestamp,omitzero"`
	Type            string           `json:"type,omitempty"`
	UserID          string           `json:"user_id,omitempty"`
	AppID           string           `json:"app_id,omitempty"`
}

// MarshalJSON writes the message's native form for an export.
func (r *received) MarshalJSON() ([]byte, error) {
	headers := map[string]typed{}
	for name, value := range usersHeaders(r.Headers, 0) {
		if _, isText := value.(string); !isText {
			headers[name] = typed{value}
		}
	}
	return json.Marshal(exported{
		r.Exchange, r.RoutingKey, headers, r.ContentType, r.ContentEncoding, r.Priority, r.CorrelationId,
		r.ReplyTo, r.Expiration, r.MessageId, r.Timestamp, r.Type, r.UserId, r.AppId,
	})
}

// restore puts a letter's native form back into its freshly marshalled message. A header
// whose text has been edited stays text.
func restore(p amqp.Publishing, letter bus.DeadLetter, l layout) (*received, error) {
	e := exported{Exchange: l.topics, RoutingKey: letter.Topic}
	if native, ok := letter.Native.(json.Marshaler); ok && letter.Native.NativeTo() == (*received)(nil).NativeTo() {
		text, err := native.MarshalJSON()
		if err = cmp.Or(err, json.Unmarshal(text, &e)); err != nil {
			return nil, fmt.Errorf("its native form: %w", err)
		}
	}
	for name, header := range e.Headers {
		if p.Headers[name] == fieldText(header.value) {
			p.Headers[name] = header.value
		}
	}
	return &received{Delivery: amqp.Delivery{
		Exchange: e.Exchange, RoutingKey: e.RoutingKey, Headers: p.Headers, Body: p.Body,
		ContentType: cmp.Or(e.ContentType, p.ContentType), ContentEncoding: cmp.Or(e.ContentEncoding, p.ContentEncoding),
		Priority: cmp.Or(e.Priority, p.Priority), CorrelationId: cmp.Or(e.CorrelationID, p.CorrelationId),
		ReplyTo: cmp.Or(e.ReplyTo, p.ReplyTo), Expiration: e.Expiration, MessageId: cmp.Or(e.MessageID, p.MessageId),
		Timestamp: cmp.Or(e.Timestamp, p.Timestamp), Type: cmp.Or(e.Type, p.Type), UserId: e.UserID, AppId: cmp.Or(e.AppID, p.AppId),
	}}, nil
}

// A typed header is written as an object with one member, named for its type: {"int32": 7}.
type typed struct{ value field }

var scalars = map[string]field{
	"bool": false, "uint8": uint8(0), "int8": int8(0), "int16": int16(0), "uint16": uint16(0), "int32": int32(0), "uint32": uint32(0),
	"int64": int64(0), "float32": float32(0), "float64": float64(0), "string": "", "bytes": []byte{}, "time": time.Time{}, "decimal": amqp.Decimal{},
}

func (t typed) MarshalJSON() ([]byte, error) {
	switch v := t.value.(type) {
	case amqp.Table:
		members := map[string]typed{}
		for name, value := range v {
			members[name] = typed{value}
		}
		return json.Marshal(map[string]map[string]typed{"table": members})
	case []field:
		items := make([]typed, len(v))
		for i, value := range v {
			items[i] = typed{value}
		}
		return json.Marshal(map[string][]typed{"array": items})
	}
	for name, zero := range scalars {
		if reflect.TypeOf(zero) == reflect.TypeOf(t.value) {
			if text, err := json.Marshal(amqp.Table{name: t.value}); err == nil {
				return text, nil
			}
			return typed{fieldText(t.value)}.MarshalJSON() // JSON has no NaN, and no year past 9999.
		}
	}
	return []byte("null"), nil
}

func (t *typed) UnmarshalJSON(text []byte) error {
	var one map[string]json.RawMessage
	if err := json.Unmarshal(text, &one); err != nil {
		return err
	}
	for name, inner := range one {
		switch name {
		case "table":
			var members map[string]typed
			err, table := json.Unmarshal(inner, &members), amqp.Table{}
			for name, member := range members {
				table[name] = member.value
			}
			t.value = table
			return err
		case "array":
			var items []typed
			err, array := json.Unmarshal(inner, &items), []field(nil)
			for _, item := range items {
				array = append(array, item.value)
			}
			t.value = array
			return err
		}
		if scalars[name] == nil {
			return fmt.Errorf("a header has the unknown type %q", name)
		}
		value := reflect.New(reflect.TypeOf(scalars[name]))
		err := json.Unmarshal(inner, value.Interface())
		t.value = value.Elem().Interface()
		return err
	}
	return nil
}
