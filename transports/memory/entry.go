package memory

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
)

// An entry is a stored message. It does not change while groups share it, and once
// the last has acknowledged it, it is used again for another message.
type entry struct {
	id, topic, key string
	payload        []byte
	metadata       []string  // keys and values in turn
	info           *bus.Info // nil for a plain first attempt
	holders        atomic.Int32
}

var spareEntries = sync.Pool{New: func() any { return new(entry) }} //nolint:forbidigo // The signature is sync.Pool's.

// sparePayload is the largest buffer that is used again. A small message that waits
// for long must not keep a large one's.
const sparePayload = 8 << 10

// store copies a message, which its publisher may go on to change.
func store(topic string, msg *bus.Message) *entry {
	e := spareEntries.Get().(*entry)
	e.id, e.topic, e.key, e.info = msg.UUID, topic, bus.KeyOf(msg), nil
	e.payload, e.metadata = append(e.payload[:0], msg.Payload...), e.metadata[:0]
	for key, value := range msg.Metadata {
		e.metadata = append(e.metadata, key, value)
	}
	return e
}

// letGo is called by a group that has no more use for the entry.
func (e *entry) letGo() {
	if e.holders.Add(-1) == 0 && cap(e.payload) <= sparePayload {
		spareEntries.Put(e)
	}
}

// copyTo fills in an empty message, which its handler may go on to change.
func (e *entry) copyTo(msg *bus.Message) *bus.Message {
	if msg.UUID = e.id; len(e.payload) > 0 {
		msg.Payload = make([]byte, len(e.payload))
		copy(msg.Payload, e.payload)
	}
	msg.Metadata = make(map[string]string, len(e.metadata)/2)
	for i := 0; i < len(e.metadata); i += 2 {
		msg.Metadata[e.metadata[i]] = e.metadata[i+1]
	}
	return msg
}

// with returns a copy under another Info.
func (e *entry) with(info *bus.Info) *entry {
	return &entry{id: e.id, topic: e.topic, key: e.key, payload: bytes.Clone(e.payload), metadata: slices.Clone(e.metadata), info: info}
}
