package bus_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprisebus/reprise/bus"
)

const maxPayload = 100

func check(msgs ...*bus.Message) error { return bus.CheckPublish(0, "order.placed", msgs, maxPayload) }

func checkMetadata(metadata map[string]string) error {
	return check(&bus.Message{UUID: "id", Metadata: metadata})
}

func TestEachLimitIsExactAndNamedInItsError(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	for _, tt := range []struct {
		what  string
		limit int
		try   func(n int) error
	}{
		{"topic", bus.MaxTopicBytes, func(n int) error { return bus.CheckPublish(0, text(n), nil, maxPayload) }},
		{"pattern", bus.MaxTopicBytes, func(n int) error { return bus.CheckPattern(text(n)) }},
		{"group", bus.MaxGroupBytes, func(n int) error { return bus.CheckGroup(text(n)) }},
		{"ID", bus.MaxIDBytes, func(n int) error { return check(&bus.Message{UUID: text(n)}) }},
		{"payload", maxPayload, func(n int) error { return check(bus.NewMessage(make([]byte, n))) }},
		{"metadata key", bus.MaxMetadataKeyBytes, func(n int) error { return checkMetadata(map[string]string{text(n): ""}) }},
		{"metadata", bus.MaxMetadataBytes, func(n int) error { return checkMetadata(map[string]string{"a": "b", "c": text(n - 3)}) }},
		{"metadata", bus.MaxMetadataKeys, func(n int) error {
			metadata := map[string]string{}
			for i := range n {
				metadata[strconv.Itoa(i)] = ""
			}
			return checkMetadata(metadata)
		}},
	} {
		assert.NoError(t, tt.try(tt.limit), tt.what)
		err := tt.try(tt.limit + 1)
		assert.ErrorIs(t, err, bus.ErrTooLarge, tt.what)
		assert.ErrorContains(t, err, fmt.Sprintf("%s is too large: %d", tt.what, tt.limit+1))
		assert.ErrorContains(t, err, fmt.Sprintf("the limit is %d", tt.limit))
	}
}

func TestTheLongestDelayIsMaxDelay(t *testing.T) {
	assert.NoError(t, bus.CheckPublish(bus.MaxDelay, "order.placed", nil, maxPayload))
	assert.ErrorIs(t, bus.CheckPublish(bus.MaxDelay+1, "order.placed", nil, maxPayload), bus.ErrTooLarge)
}

func TestARefusalSaysWhichMessageWasBad(t *testing.T) {
	good := bus.NewMessage(nil)
	assert.EqualError(t, check(good, nil, good), `publish to "order.placed": message 2 of 3: invalid message: it is nil`)
}

func TestMetadataCannotUseANameThatABrokerActsOn(t *testing.T) {
	for _, key := range []string{"CC", "BCC", "x-death", "x-first-death-queue", "x-last-death-reason", "x-delivery-count", "reprise-attempt", "_watermill_message_uuid"} {
		assert.ErrorIs(t, checkMetadata(map[string]string{key: "v"}), bus.ErrInvalid, key)
	}
	for _, key := range []string{"cc", "x-request-id", "reprise", "correlation_id"} {
		assert.NoError(t, checkMetadata(map[string]string{key: "v"}))
	}
}
