package transporttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// limits checks that whatever is within the limits works, and that whatever is
// not fails early with the reason.
type limits struct{}

func (limits) AMessageAtEveryLimitSurvivesRetriesAndReplayWhole(t *scene) {
	group, topic := strings.Repeat("g", bus.MaxGroupBytes), strings.Repeat("t", bus.MaxTopicBytes)
	// The history fills up too, with text that grows when it is quoted.
	cause := errors.New(strings.Repeat(`"<`, bus.MaxErrorBytes/2))
	delays := append(slices.Repeat([]time.Duration{0}, bus.MaxHistory), 110*time.Millisecond)
	handler := t.serve(group, topic, func(context.Context, *bus.Message) error { return cause }, retrying(delays...))
	msg := withMetadata(bus.MaxMetadataKeys, bus.MaxMetadataBytes)
	msg.UUID = strings.Repeat("i", bus.MaxIDBytes)
	t.publishAfter(110*time.Millisecond, topic, msg)

	for _, got := range handler.take(len(delays) + 1) {
		t.expectSame(msg, got.msg)
	}
	letter := t.awaitLetters(group, 1)[0]
	t.expectSame(msg, letter.Message)
	assert.Equal(t, topic, letter.Topic)
	assert.Equal(t, cause.Error(), letter.Error)
	assert.Len(t, letter.History, bus.MaxHistory)

	assert.Equal(t, 1, t.replay(group, bus.All()))
	t.expectSame(msg, handler.next().msg)
}

// withMetadata returns a message with that many keys, one of them of the
// greatest length, and that many bytes of metadata.
func withMetadata(keys, size int) *bus.Message {
	msg := bus.NewMessage([]byte("full"))
	for i := range keys - 1 {
		key := fmt.Sprintf("key-%04d", i)
		msg.Metadata.Set(key, "v")
		size -= len(key) + 1
	}
	msg.Metadata.Set(strings.Repeat("k", bus.MaxMetadataKeyBytes), strings.Repeat("v", size-bus.MaxMetadataKeyBytes))
	return msg
}

func (limits) AMessagePastALimitIsRefusedWithItsWholeBatch(t *scene) {
	bills := t.serve(billing, placed, succeed)

	t.expectTooLarge(&bus.Message{UUID: strings.Repeat("i", bus.MaxIDBytes+1)}, bus.MaxIDBytes)
	t.expectTooLarge(withKey(strings.Repeat("k", bus.MaxMetadataKeyBytes+1)), bus.MaxMetadataKeyBytes)
	t.expectTooLarge(withMetadata(bus.MaxMetadataKeys+1, bus.MaxMetadataBytes), bus.MaxMetadataKeys)
	t.expectTooLarge(withMetadata(1, bus.MaxMetadataBytes+1), bus.MaxMetadataBytes)
	t.expectNoCalls(bills)
}

func (limits) ThePayloadLimitIsExact(t *scene) {
	limit := t.config.MaxPayload
	if limit == 0 {
		t.Skip("the config gives no payload limit")
	}
	consumer := t.consume(billing, placed)
	payload := slices.Repeat([]byte{0xA5}, limit+1)
	t.expectTooLarge(bus.NewMessage(payload), limit)

	largest := bus.NewMessage(payload[:limit])
	t.publish(placed, largest)
	t.expectSame(largest, t.next(consumer).Message())
}

func (limits) TheDelayLimitIsExact(t *scene) {
	consumer := t.consume(billing, placed)

	err := t.client.PublishAfter(t.ctx, bus.MaxDelay+1, placed, order())
	assert.ErrorIs(t, err, bus.ErrTooLarge)
	assert.ErrorContains(t, err, bus.MaxDelay.String())
	t.publishAfter(bus.MaxDelay, placed, order())
	t.expectNoDelivery(consumer)
	t.expectNoneParked()
}

func (limits) MalformedMessagesAndReservedMetadataAreRefused(t *scene) {
	bills := t.serve(billing, placed, succeed)

	t.expectRefusal(placed, nil, bus.ErrInvalid, "nil")
	t.expectRefusal(placed, &bus.Message{}, bus.ErrInvalid, "no ID")
	for _, key := range []string{"", "\xff", "CC", "BCC", "x-death", "x-delivery-count", "reprise-attempt"} {
		t.expectRefusal(placed, withKey(key), bus.ErrInvalid, strconv.Quote(key))
	}
	t.expectNoCalls(bills)
}

func withKey(key string) *bus.Message {
	msg := order()
	msg.Metadata.Set(key, "value")
	return msg
}

func (limits) AnyOtherMetadataIsCarriedExactly(t *scene) {
	bills := t.serve(billing, placed, fail, retrying(20*time.Millisecond))
	msg := order()
	msg.UUID = "заказ 42/ü"
	msg.Metadata = map[string]string{
		"empty": "", "padded": "  text  ", "lines": "a\r\nb", "binary": "\x00\xff", "number": "007",
		"case": "lower", "Case": "upper", "ключ": "значение", "a key: odd": "yes", "x-custom": "yes", "cc": "yes",
	}
	t.publish(placed, msg)

	for _, got := range bills.take(2) {
		t.expectSame(msg, got.msg)
	}
	t.expectSame(msg, t.awaitLetters(billing, 1)[0].Message)
}

func (limits) BadTopicsAreRefusedWithTheReason(t *scene) {
	consumer := t.consume(billing, t.patternFor(placed, "#"))

	for _, size := range []int{bus.MaxTopicBytes + 1, 300} {
		t.expectRefusal(strings.Repeat("t", size), order(), bus.ErrTooLarge, strconv.Itoa(bus.MaxTopicBytes))
	}
	for _, topic := range []string{"", "order.", "order..placed", "order.*", "#", "order placed"} {
		t.expectRefusal(topic, order(), bus.ErrInvalid, strconv.Quote(topic))
	}
	t.expectNoDelivery(consumer)
}

func (limits) BadGroupsAreRefusedWithTheReason(t *scene) {
	refused := func(want error, name string, patterns ...string) {
		t.Helper()
		group := bus.Group{Name: name, Patterns: patterns}
		assert.ErrorIs(t, t.client.Declare(t.ctx, group), want, "Declare %v", group)
		_, err := t.client.Consume(t.ctx, group, bus.ConsumeOptions{Concurrency: 1})
		assert.ErrorIs(t, err, want, "Consume %v", group)
	}
	t.declare("x", "x.happened")

	refused(bus.ErrTooLarge, strings.Repeat("g", bus.MaxGroupBytes+1), placed)
	refused(bus.ErrTooLarge, strings.Repeat("g", 250), placed)
	refused(bus.ErrTooLarge, billing, placed, strings.Repeat("p", bus.MaxTopicBytes+1))
	refused(bus.ErrInvalid, "", placed)
	refused(bus.ErrInvalid, "x.dead", placed)
	refused(bus.ErrInvalid, bus.Parked, placed)
	refused(bus.ErrInvalid, billing)
	refused(bus.ErrInvalid, billing, placed, "order.pl*")
	t.expectLetterOperationsToFail("x.dead", bus.ErrInvalid)
	if t.has(Unroutable) {
		assert.ErrorIs(t, t.client.Publish(t.ctx, placed, order()), bus.ErrUnroutable, "a refused group must take nothing")
	}
}

func (limits) NamesInOtherScriptsWork(t *scene) {
	bills := t.serve("счета", t.patternFor("注文.تم", "注文.*"), fail, retrying(20*time.Millisecond))
	t.publish("注文.تم", order())

	assert.Equal(t, []string{"注文.تم", "注文.تم"}, topics(bills.take(2)))
	letter := t.awaitLetters("счета", 1)[0]
	assert.Equal(t, "счета", letter.Group)
	assert.Equal(t, "注文.تم", letter.Topic)
}

// These names are one name, or wildcards, to a store that folds case, replaces
// punctuation or forgets to escape it.
func (limits) NamesThatLookAlikeAreNeverConfused(t *scene) {
	names := []string{"a.b", "A.b", "a_b", "a%b", "a.>", `a'"/\b`}
	consumers := each(names, func(name string) bus.Consumer { return t.consume(name, name) })
	for _, name := range names {
		t.publish(name, order())
	}

	for i, consumer := range consumers {
		first := t.next(consumer)
		require.Equal(t, names[i], first.Info().Topic)
		first.Retry(10*time.Millisecond, first.Info())
		require.Equal(t, names[i], t.next(consumer).Info().Topic)
	}
	for _, consumer := range consumers {
		t.expectNoDelivery(consumer)
	}
}

func (t *scene) expectTooLarge(msg *bus.Message, limit int) {
	t.Helper()
	t.expectRefusal(placed, msg, bus.ErrTooLarge, strconv.Itoa(limit))
}

// expectRefusal publishes msg behind a good message, now and with a delay.
func (t *scene) expectRefusal(topic string, msg *bus.Message, want error, mention string) {
	t.Helper()
	for _, err := range []error{
		t.client.Publish(t.ctx, topic, order(), msg),
		t.client.PublishAfter(t.ctx, tick, topic, order(), msg),
	} {
		assert.ErrorIs(t, err, want)
		assert.ErrorContains(t, err, mention)
	}
}
