package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// A Codec turns values into payloads and back.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(payload []byte) (T, error)
}

// A Topic is a topic together with the Go type of its messages. Declare it once,
// in a package that publishers and handlers share.
type Topic[T any] struct {
	name  string
	codec Codec[T]
	key   func(T) string
}

// NewTopic returns a topic whose values travel as JSON.
func NewTopic[T any](name string) Topic[T] {
	return Topic[T]{name: name, codec: jsonCodec[T]{}}
}

// WithCodec returns the topic with another encoding.
func (t Topic[T]) WithCodec(codec Codec[T]) Topic[T] {
	t.codec = codec
	return t
}

// WithKey returns the topic with each message's ordering key taken from its value.
func (t Topic[T]) WithKey(key func(T) string) Topic[T] {
	t.key = key
	return t
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return t.name }

// Publish publishes the values. If one cannot be encoded, none is sent.
func (t Topic[T]) Publish(ctx context.Context, p Publisher, values ...T) error {
	msgs, err := t.encodeAll(values)
	if err != nil {
		return err
	}
	return p.Publish(ctx, t.name, msgs...)
}

// PublishAfter is [Topic.Publish] with a delay.
func (t Topic[T]) PublishAfter(ctx context.Context, p Publisher, delay time.Duration, values ...T) error {
	msgs, err := t.encodeAll(values)
	if err != nil {
		return err
	}
	return p.PublishAfter(ctx, delay, t.name, msgs...)
}

// Encode returns a new message for a value, for when it needs metadata or an ID of its own.
func (t Topic[T]) Encode(value T) (*Message, error) {
	payload, err := t.codec.Encode(value)
	if err != nil {
		return nil, fmt.Errorf("encode %T for %q: %w", value, t.name, err)
	}
	msg := NewMessage(payload)
	if t.key != nil {
		SetKey(msg, t.key(value))
	}
	return msg, nil
}

// Decode returns a message's value. Its error is [Permanent], since a payload
// will not decode any better next time.
func (t Topic[T]) Decode(msg *Message) (T, error) {
	value, err := t.codec.Decode(msg.Payload)
	if err != nil {
		return value, Permanent(fmt.Errorf("decode %T from %q: %w", value, t.name, err))
	}
	return value, nil
}

// Handler adapts a handler of values, which can reach its message through
// [MessageFrom]. A payload that does not decode becomes a dead letter at once.
func (t Topic[T]) Handler(handle func(ctx context.Context, value T) error) Handler {
	if handle == nil {
		return nil // The router reports it as a wiring mistake.
	}
	return func(ctx context.Context, msg *Message) error {
		value, err := t.Decode(msg)
		if err != nil {
			return err
		}
		return handle(ctx, value)
	}
}

func (t Topic[T]) encodeAll(values []T) (msgs []*Message, err error) {
	msgs = make([]*Message, len(values))
	for i, value := range values {
		if msgs[i], err = t.Encode(value); err != nil {
			return nil, err
		}
	}
	return msgs, nil
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Encode(value T) ([]byte, error) { return json.Marshal(value) }

func (jsonCodec[T]) Decode(payload []byte) (value T, err error) {
	err = json.Unmarshal(payload, &value)
	return value, err
}
