package routertest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// shownAtEachEnd is how many entries are printed from each end of a long timeline.
const shownAtEachEnd = 25

// A timeline records what happens, in order.
type timeline struct {
	began time.Time

	mu      sync.Mutex
	entries []entry
	running map[*bus.Message]int // positions in entries, by the message that the router holds
}

type entry struct {
	at   time.Duration
	what fmt.Stringer // an Attempt, a Publication or a remark
}

type remark string

func (r remark) String() string { return string(r) }

func newTimeline() *timeline {
	return &timeline{began: time.Now(), running: map[*bus.Message]int{}}
}

func (tl *timeline) now() time.Duration { return time.Since(tl.began) }

// note records something that the kit did.
func (tl *timeline) note(what string) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	tl.entries = append(tl.entries, entry{tl.now(), remark(what)})
}

// publish records the messages if store succeeds. It holds the lock meanwhile, so
// that no attempt is recorded ahead of its message.
func (tl *timeline) publish(out bus.Outgoing, store func() error) error {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	if err := store(); err != nil {
		return err
	}
	for _, msg := range out.Messages {
		p := Publication{Topic: out.Topic, Message: clone(msg), At: tl.now(), Delay: out.Delay}
		tl.entries = append(tl.entries, entry{p.At, p})
	}
	return nil
}

func (tl *timeline) begin(info bus.Info, msg *bus.Message) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	a := Attempt{Group: info.Group, Topic: info.Topic, Message: clone(msg), Number: info.Attempt, At: tl.now(), Fate: Running}
	tl.running[msg] = len(tl.entries)
	tl.entries = append(tl.entries, entry{a.At, a})
}

// noteErrors is the router's outermost middleware. The transport sees only an
// error's text, and tests want errors.Is.
func (tl *timeline) noteErrors(next bus.Handler) bus.Handler {
	return func(ctx context.Context, msg *bus.Message) error {
		err := next(ctx, msg)
		tl.amend(msg, func(a *Attempt) { a.Err = err })
		return err
	}
}

// amend changes the attempt that is running on msg.
func (tl *timeline) amend(msg *bus.Message, change func(*Attempt)) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	e := &tl.entries[tl.running[msg]]
	a := e.what.(Attempt)
	change(&a)
	if e.what = a; a.Fate != Running {
		delete(tl.running, msg)
	}
}

// entriesOf returns the wanted entries of one type.
func entriesOf[T Attempt | Publication](tl *timeline, wanted func(T) bool) (found []T) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	for _, e := range tl.entries {
		if value, ok := e.what.(T); ok && wanted(value) {
			found = append(found, value)
		}
	}
	return found
}

func (tl *timeline) String() string {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	if len(tl.entries) == 0 {
		return "timeline: nothing happened"
	}
	var text strings.Builder
	text.WriteString("timeline:")
	for i, e := range tl.entries {
		switch {
		case i < shownAtEachEnd || i >= len(tl.entries)-shownAtEachEnd:
			fmt.Fprintf(&text, "\n%10v  %v", e.at, e.what)
		case i == shownAtEachEnd:
			fmt.Fprintf(&text, "\n%10s  %d more", "…", len(tl.entries)-2*shownAtEachEnd)
		}
	}
	return text.String()
}

// clone copies a message, which its owner may go on to change.
func clone(msg *bus.Message) *bus.Message {
	copied := &bus.Message{UUID: msg.UUID, Payload: bytes.Clone(msg.Payload), Metadata: map[string]string{}}
	maps.Copy(copied.Metadata, msg.Metadata)
	return copied
}
