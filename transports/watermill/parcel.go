package watermill

import (
	"bytes"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// parcelTopic is the store's topic that reaches one group alone.
func parcelTopic(group string) string { return sqlqueue.PrivatePrefix + "watermill." + group }

// inStore returns a group's namesake in the store.
func inStore(group string) bus.Group {
	return bus.Group{Name: group, Patterns: []string{parcelTopic(group)}}
}

// pack returns a parcel: a message whose payload is the whole of msg and info.
// Adding info to the metadata instead could take a message past the limits.
func pack(msg *bus.Message, info bus.Info) *bus.Message {
	return bus.NewMessage(envelope.AppendMetadata(nil, map[string]string{
		"envelope": envelope.Encode(info),
		"id":       msg.UUID,
		"metadata": string(envelope.AppendMetadata(nil, msg.Metadata)),
		"payload":  string(msg.Payload),
	}))
}

// unpack undoes pack, or reports that it was given no parcel.
func unpack(parcel *bus.Message) (msg *bus.Message, info bus.Info, ok bool) {
	parts := envelope.ReadMetadata(parcel.Payload)
	msg = message.NewMessage(parts["id"], []byte(parts["payload"]))
	msg.Metadata = envelope.ReadMetadata([]byte(parts["metadata"]))
	info, ok = envelope.Decode(parts["envelope"])
	return msg, info, ok
}

// clone copies the payload too, which GoChannel shares between all who see a message.
func clone(msg *bus.Message) *bus.Message {
	copied := msg.Copy()
	copied.Payload = bytes.Clone(msg.Payload)
	return copied
}
