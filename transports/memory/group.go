package memory

import (
	"bytes"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/keyed"
	"github.com/reprisebus/reprise/transports/internal/ready"
)

// A group holds the messages that wait for its consumers, and its dead letters.
type group struct {
	bus.Group // its patterns are guarded by the transport's lock
	ready     *ready.Queue[*entry]
	dead      *shelf
	lines     keyed.Lines[*entry] // of an ordered group
}

func newGroup(spec bus.Group) *group {
	return &group{Group: bus.Group{Name: spec.Name, Ordered: spec.Ordered}, ready: ready.New[*entry](), dead: &shelf{}}
}

func fanOut(groups []*group, e *entry) {
	for _, g := range groups {
		if !g.Ordered || g.lines.Join(e.key, e) {
			g.ready.Push(e)
		}
	}
}

// finish passes on the turn of a message that has left the group.
func (g *group) finish(e *entry) {
	if !g.Ordered {
		return
	}
	if next, ok := g.lines.Leave(e.key); ok {
		g.ready.Push(next)
	}
}

// An entry is a stored message. It never changes, so groups share it.
type entry struct {
	id, topic, key string
	payload        []byte
	metadata       []string  // keys and values in turn
	info           *bus.Info // nil for a plain first attempt
}

// store copies a message, which its publisher may go on to change.
func store(topic string, msg *bus.Message) *entry {
	e := &entry{id: msg.UUID, topic: topic, key: bus.KeyOf(msg), payload: bytes.Clone(msg.Payload)}
	if len(msg.Metadata) > 0 {
		e.metadata = make([]string, 0, 2*len(msg.Metadata))
		for key, value := range msg.Metadata {
			e.metadata = append(e.metadata, key, value)
		}
	}
	return e
}

// copyTo fills in an empty message, which its handler may go on to change.
func (e *entry) copyTo(msg *bus.Message) *bus.Message {
	msg.UUID, msg.Payload = e.id, bytes.Clone(e.payload)
	msg.Metadata = make(map[string]string, len(e.metadata)/2)
	for i := 0; i < len(e.metadata); i += 2 {
		msg.Metadata[e.metadata[i]] = e.metadata[i+1]
	}
	return msg
}

// with returns the same message under another Info.
func (e *entry) with(info *bus.Info) *entry {
	next := *e
	next.info = info
	return &next
}
