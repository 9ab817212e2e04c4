package transporttest

import (
	"bytes"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

// order returns a message with a binary payload and some metadata.
func order() *bus.Message {
	msg := bus.NewMessage([]byte("order \x00\xff\r\n"))
	msg.Metadata.Set("customer", "Zoë")
	msg.Metadata.Set("Trace-ID", "4bf92f35")
	return msg
}

func orders(n int) []*bus.Message {
	msgs := make([]*bus.Message, n)
	for i := range msgs {
		msgs[i] = order()
		msgs[i].Metadata.Set("number", strconv.Itoa(i))
	}
	return msgs
}

func clone(msg *bus.Message) *bus.Message {
	copied := msg.Copy()
	copied.Payload = bytes.Clone(msg.Payload)
	return copied
}

// deface changes every part of a message, in place.
func deface(msg *bus.Message) {
	msg.UUID = "defaced"
	clear(msg.Payload)
	clear(msg.Metadata)
	msg.Metadata.Set("defaced", "yes")
}

func (t *scene) expectSame(want, got *bus.Message) {
	t.Helper()
	assert.Equal(t, want.UUID, got.UUID, "ID")
	assert.Equal(t, want.Metadata, got.Metadata, "metadata")
	assert.True(t, bytes.Equal(want.Payload, got.Payload), "the payload is %.64q (%d bytes), want %.64q (%d bytes)",
		got.Payload, len(got.Payload), want.Payload, len(want.Payload))
}

func (t *scene) expectNotEarly(from time.Time, delay time.Duration, arrival time.Time) {
	t.Helper()
	assert.GreaterOrEqual(t, arrival.Sub(from), delay-tick, "it came early")
}

func ids(msgs []*bus.Message) []string {
	return each(msgs, func(msg *bus.Message) string { return msg.UUID })
}

func callIDs(calls []call) []string {
	return each(calls, func(c call) string { return c.msg.UUID })
}

func letterIDs(letters []bus.DeadLetter) []string {
	return each(letters, func(letter bus.DeadLetter) string { return letter.Message.UUID })
}

func attempts(calls []call) []int {
	return each(calls, func(c call) int { return c.Attempt })
}

func topics(calls []call) []string {
	return each(calls, func(c call) string { return c.Topic })
}

func failedAttempts(history []bus.Failure) []int {
	return each(history, func(f bus.Failure) int { return f.Attempt })
}

func each[T, U any](items []T, part func(T) U) []U {
	parts := make([]U, len(items))
	for i, item := range items {
		parts[i] = part(item)
	}
	return parts
}
