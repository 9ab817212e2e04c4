package rabbitmq

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// All of a message's headers and properties travel in one frame, and one that
// is too large closes the whole connection.
const (
	defaultFrameSize = 128 << 10
	maxShortString   = 255

	// propertyRoom covers the frame's fixed fields and a delivery count.
	propertyRoom = 256
	// deathRoom covers the x-death records of a full cascade.
	deathRoom = 8 << 10
)

// frameSize returns an upper bound on the size of a message's header frame.
func frameSize(p *amqp.Publishing) int {
	size := propertyRoom + tableSize(p.Headers)
	for _, property := range shortStrings(p) {
		size += len(property)
	}
	return size
}

func shortStrings(p *amqp.Publishing) [9]string {
	return [...]string{p.ContentType, p.ContentEncoding, p.CorrelationId, p.ReplyTo, p.Expiration, p.MessageId, p.Type, p.UserId, p.AppId}
}

// field is the value of an AMQP header, for which the client has no type.
type field = any //nolint:forbidigo // amqp.Table holds nothing more specific.

func tableSize(table amqp.Table) int {
	size := 0
	for name, value := range table {
		size += 1 + len(name) + fieldSize(value)
	}
	return size
}

func fieldSize(value field) int {
	const tagAndLength = 5
	switch v := value.(type) {
	case string:
		return tagAndLength + len(v)
	case []byte:
		return tagAndLength + len(v)
	case amqp.Table:
		return tagAndLength + tableSize(v)
	case []field:
		size := tagAndLength
		for _, item := range v {
			size += fieldSize(item)
		}
		return size
	default:
		return 9 // a tag and the widest scalar
	}
}

// checkPublishing reports what, in a marshaler's output, would close the connection.
func checkPublishing(p *amqp.Publishing, frameLimit int) error {
	for _, property := range shortStrings(p) {
		if len(property) > maxShortString {
			return fmt.Errorf("an AMQP property is %w: %d bytes, and the limit is %d", bus.ErrTooLarge, len(property), maxShortString)
		}
	}
	if size := frameSize(p); size > frameLimit {
		return fmt.Errorf("headers are %w: %d bytes, and the limit is %d", bus.ErrTooLarge, size, frameLimit)
	}
	if longestName(p.Headers) > maxShortString {
		return fmt.Errorf("a header's name is %w: the limit is %d bytes", bus.ErrTooLarge, maxShortString)
	}
	return p.Headers.Validate()
}

func longestName(value field) (longest int) {
	switch v := value.(type) {
	case amqp.Table:
		for name, item := range v {
			longest = max(longest, len(name), longestName(item))
		}
	case []field:
		for _, item := range v {
			longest = max(longest, longestName(item))
		}
	}
	return longest
}

// usersHeaders returns a copy of the headers without ours and the broker's.
// Republishing those is harmful: x-death makes 3.10 see a cycle, and CC and BCC send
// copies elsewhere.
func usersHeaders(headers amqp.Table, spare int) amqp.Table {
	size := spare // A retry has many more headers than it keeps.
	for name := range headers {
		if !internalHeader(name) {
			size++
		}
	}
	kept := make(amqp.Table, size)
	for name, value := range headers {
		if !internalHeader(name) {
			kept[name] = value
		}
	}
	return kept
}

// internalHeader leaves out Watermill's own header, which its marshaler reads.
func internalHeader(name string) bool {
	return bus.Reserved(name) && !strings.HasPrefix(name, "_watermill")
}

// asText returns the headers with every value as a string, and whether any was not.
func asText(headers amqp.Table) (text amqp.Table, changed bool) {
	text = make(amqp.Table, len(headers))
	for name, value := range headers {
		_, isText := value.(string)
		text[name], changed = fieldText(value), changed || !isText
	}
	return text, changed
}

func fieldText(value field) string {
	switch v := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Decimal:
		return fmt.Sprintf("%de-%d", v.Value, v.Scale)
	case amqp.Table, []field:
		if encoded, err := json.Marshal(v); err == nil {
			return string(encoded)
		}
	}
	return fmt.Sprint(value)
}

func headerText(headers amqp.Table, name string) string {
	text, _ := headers[name].(string)
	return text
}
