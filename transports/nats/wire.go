package nats

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
)

// Metadata travels as headers, and the ID in the one that watermill-nats uses. NATS
// headers are few and plain, so if any of it would not survive there, all of it is
// packed in front of the payload instead.
const (
	headerID     = "_watermill_message_uuid"
	headerPacked = "reprise-packed" // how many bytes at the front of the body are metadata
	headerTo     = "reprise-to"     // the subject that a delayed message is bound for

	maxHeaderBytes = 16 << 10
	// room is what all but the payload can take of the server's max_payload.
	room = 96 << 10
)

// encode returns a message that shares the payload with msg.
func encode(subject string, msg *bus.Message) *nats.Msg {
	m := &nats.Msg{Subject: subject, Header: make(nats.Header, len(msg.Metadata)+1), Data: msg.Payload}
	if !fitsHeaders(msg) {
		packed := envelope.AppendMetadata(nil, map[string]string{headerID: msg.UUID})
		packed = envelope.AppendMetadata(packed, msg.Metadata)
		m.Header[headerPacked], m.Data = []string{strconv.Itoa(len(packed))}, slices.Concat(packed, msg.Payload)
		return m
	}
	m.Header[headerID] = []string{msg.UUID}
	for key, value := range msg.Metadata {
		m.Header[key] = []string{value}
	}
	return m
}

// seal is encode for a message that carries an envelope.
func seal(subject string, msg *bus.Message, info bus.Info) *nats.Msg {
	m := encode(subject, msg)
	m.Header[envelope.Header] = []string{envelope.Encode(info)}
	return m
}

func fitsHeaders(msg *bus.Message) bool {
	size := 0
	for key, value := range msg.Metadata {
		if size += len(key) + len(value) + len(": \r\n"); size > maxHeaderBytes || !plainKey(key) || !plainValue(value) {
			return false
		}
	}
	return plainValue(msg.UUID)
}

func plainKey(key string) bool {
	return !serversHeader(key) && !strings.ContainsFunc(key, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	})
}

// plainValue also keeps out what the server, which searches the headers as text, could take for one of its own.
func plainValue(value string) bool {
	return value == strings.TrimSpace(value) && !strings.Contains(value, "Nats-") && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' })
}

// serversHeader reports whether the server or the client acts on a header.
func serversHeader(key string) bool {
	return strings.Contains(key, "Nats-") || key == "Status" || key == "Description"
}

// decode returns a copy of the message. One from another program may have no ID, and
// then gets its place in the stream, which is kept from then on.
func decode(header nats.Header, data []byte, place func() string) *bus.Message {
	msg := unpack(header, data)
	if msg.Payload = bytes.Clone(msg.Payload); msg.UUID == "" {
		msg.UUID = cmp.Or(header.Get(nats.MsgIdHdr), place())
	}
	return msg
}

// unpack undoes encode. The message shares its payload with data.
func unpack(header nats.Header, data []byte) *bus.Message {
	msg := &bus.Message{UUID: header.Get(headerID), Metadata: map[string]string{}}
	if packed := header.Get(headerPacked); packed != "" {
		if n, err := strconv.Atoi(packed); err == nil && n >= 0 && n <= len(data) {
			msg.Metadata, data = envelope.ReadMetadata(data[:n]), data[n:]
			msg.UUID = msg.Metadata[headerID]
			delete(msg.Metadata, headerID)
		}
	}
	for key, values := range header {
		if !bus.Reserved(key) && !strings.HasPrefix(key, "Nats-") {
			msg.Metadata[key] = strings.Join(values, ", ")
		}
	}
	msg.Payload = data
	return msg
}

// roughSize is a message's size on the wire, without the punctuation.
func roughSize(m jetstream.Msg) int {
	size := len(m.Subject()) + len(m.Reply()) + len(m.Data())
	for key, values := range m.Headers() {
		for _, value := range values {
			size += len(key) + len(value)
		}
	}
	return size
}
