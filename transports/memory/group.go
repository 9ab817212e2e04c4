package memory

import (
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/keyed"
	"github.com/reprisebus/reprise/transports/internal/ready"
)

// A group holds the messages that wait for its consumers, and its dead letters.
type group struct {
	bus.Group // its patterns are guarded by the transport's lock
	ready     *ready.Queue[*entry]
	dead      *shelf
	consumers atomic.Int64
	lines     keyed.Lines[*entry] // of an ordered group
}

func newGroup(spec bus.Group) *group {
	return &group{Group: bus.Group{Name: spec.Name, Ordered: spec.Ordered}, ready: ready.New[*entry](), dead: &shelf{}}
}

// fanOut gives the entry away.
func fanOut(groups []*group, e *entry) {
	e.holders.Store(int32(len(groups)))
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
