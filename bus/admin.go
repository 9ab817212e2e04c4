package bus

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// An Inspector can count what it holds. Every transport of Reprise's is one, but for a
// wrapped Pub/Sub.
type Inspector interface {
	// Status reads no message. With no names it covers every group that it can find.
	Status(ctx context.Context, groups ...string) (Status, error)
}

// An Admin is a durable transport as an operator uses it.
type Admin interface {
	Transport
	Inspector

	// Watch shows published messages until ctx ends, and then returns nil. It takes
	// nothing from any group, leaves nothing behind, and may miss some if it falls behind.
	Watch(ctx context.Context, w Watch) error

	// Retire deletes a group, or with patterns only those of its patterns. It fails with
	// [ErrInUse] while the group has messages ready, or, to delete the group, a dead letter
	// or a consumer. Waiting retries hold that up too, or else are parked when they fall due.
	Retire(ctx context.Context, group string, patterns ...string) error

	// MaxPayload is the size in bytes of the largest payload that can be published.
	MaxPayload() int

	// Diagnose checks the server's side of the transport, for the named groups or all.
	Diagnose(ctx context.Context, groups ...string) ([]Finding, error)
}

// Status is what a transport holds at one moment.
type Status struct {
	Groups  []GroupStatus `json:"groups"` // by name
	Delayed []Delayed     `json:"delayed"`
	Parked  int           `json:"parked"`
	Notes   []string      `json:"notes,omitempty"` // what the transport could not find out
}

// GroupStatus is one group's part of a [Status].
type GroupStatus struct {
	Name      string   `json:"name"`
	Patterns  []string `json:"patterns"` // empty if they are unknown
	Ready     int      `json:"ready"`
	Consumers int      `json:"consumers"`
	Dead      int      `json:"dead"`
}

// Delayed counts the retries or scheduled messages that wait in one place.
type Delayed struct {
	Name  string        `json:"name"`
	Tier  time.Duration `json:"tier_ns,omitempty"` // the TTL, if the place is a tier
	Count int           `json:"count"`
}

// A Watch says what [Admin.Watch] is to show.
type Watch struct {
	Pattern string
	// Force watches even where the transport cannot keep that from counting as taking a
	// message. One that no group takes is then accepted, and gone, instead of refused.
	Force bool

	Started func() // called, unless it is nil, once nothing more will be missed
	Each    func(topic string, msg *Message)
}

// A Finding is the result of one of [Admin.Diagnose]'s checks.
type Finding struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
	Fix      string   `json:"fix,omitempty"` // every warning and problem has one
}

// Severity says how much a [Finding] matters.
type Severity string

// The severities.
const (
	Healthy Severity = "ok"
	Warning Severity = "warning"
	Problem Severity = "problem"
)

// CheckRetire reports why a group with this status cannot be retired, or lose the patterns.
func (g GroupStatus) CheckRetire(patterns []string) error {
	for _, pattern := range patterns {
		if len(g.Patterns) > 0 && !slices.Contains(g.Patterns, pattern) {
			return fmt.Errorf("%w pattern %q: group %q has %q", ErrInvalid, pattern, g.Name, g.Patterns)
		}
	}
	switch {
	case len(patterns) > 0 && len(g.Patterns) > 0 && !slices.ContainsFunc(g.Patterns, func(p string) bool { return !slices.Contains(patterns, p) }):
		return fmt.Errorf("%w: group %q would have no pattern left; retire the whole group", ErrInvalid, g.Name)
	case g.Ready > 0, len(patterns) == 0 && g.Dead+g.Consumers > 0:
		return fmt.Errorf("group %q is %w: it has %d messages, %d dead letters and %d consumers", g.Name, ErrInUse, g.Ready, g.Dead, g.Consumers)
	}
	return nil
}
