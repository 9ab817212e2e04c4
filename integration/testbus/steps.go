// Package testbus holds the steps that the tests of several transports share.
// Each fails the test if it goes wrong or takes too long.
package testbus

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

const (
	// Patience is how long a test waits for something that must happen.
	Patience = 90 * time.Second
	// Tick is how often it looks.
	Tick = 20 * time.Millisecond
)

// Patient returns a context that ends if a test has waited too long.
func Patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Open opens a transport for the length of a test.
func Open(t testing.TB, url string) bus.Transport {
	t.Helper()
	transport, err := bus.Open(Patient(t), url)
	require.NoError(t, err)
	CloseAtEnd(t, transport)
	return transport
}

// CloseAtEnd closes a transport when the test ends, and expects no error.
func CloseAtEnd(t testing.TB, transport bus.Transport) {
	t.Cleanup(func() { assert.NoError(t, transport.Close(context.WithoutCancel(t.Context()))) })
}

// Group takes the topic of its own name.
func Group(name string) bus.Group { return bus.Group{Name: name, Patterns: []string{name}} }

// Message has the same text for its ID and its payload.
func Message(id string) *bus.Message {
	msg := bus.NewMessage([]byte(id))
	msg.UUID = id
	return msg
}

// Numbered returns messages whose IDs count from 0.
func Numbered(n int) (msgs []*bus.Message, ids []string) {
	for i := range n {
		msgs, ids = append(msgs, Message(strconv.Itoa(i))), append(ids, strconv.Itoa(i))
	}
	return msgs, ids
}

// Consume starts a consumer that takes one message at a time.
func Consume(t testing.TB, transport bus.Transport, g bus.Group) bus.Consumer {
	t.Helper()
	consumer, err := transport.Consume(Patient(t), g, bus.ConsumeOptions{Concurrency: 1})
	require.NoError(t, err)
	return consumer
}

// Next waits for a delivery.
func Next(t testing.TB, consumer bus.Consumer) bus.Delivery {
	t.Helper()
	d, err := consumer.Next(Patient(t))
	require.NoError(t, err)
	return d
}

// Receive acknowledges n messages and returns their IDs.
func Receive(t testing.TB, consumer bus.Consumer, n int) (ids []string) {
	t.Helper()
	for range n {
		d := Next(t, consumer)
		ids = append(ids, d.Message().UUID)
		d.Ack()
	}
	return ids
}

// AssertDelivers sends one message through a new group.
func AssertDelivers(t testing.TB, transport bus.Transport) {
	t.Helper()
	consumer := Consume(t, transport, Group("probe"))
	require.NoError(t, transport.Publish(Patient(t), "probe", Message("hello")))
	assert.Equal(t, []string{"hello"}, Receive(t, consumer, 1))
	require.NoError(t, consumer.Close(Patient(t)))
}
