package routertest

import (
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// An Attempt is one delivery of a message to a group. A snooze, a crash or a
// duplicate gives several with the same Number.
type Attempt struct {
	Group, Topic string
	Message      *bus.Message // as it was delivered
	Number       int
	At           time.Duration // when it began, since the test did
	Took         time.Duration

	Fate  Fate
	Err   error         // as the outermost middleware returned it
	Delay time.Duration // until the message comes again, if it was retried or snoozed
}

// A Fate is what became of an attempt.
type Fate string

// The fates.
const (
	Running  Fate = "still running"
	Acked    Fate = "acked"
	Retried  Fate = "retried"
	Snoozed  Fate = "snoozed" // also by a pause
	Dead     Fate = "dead letter"
	Crashed  Fate = "crashed before the ack"
	Released Fate = "released" // by shutdown
)

// String returns the attempt's line in the timeline.
func (a Attempt) String() string {
	line := fmt.Sprintf("%s got %s %s, attempt %d", a.Group, a.Topic, a.Message.UUID, a.Number)
	if a.Took > 0 {
		line += fmt.Sprintf(", took %v", a.Took)
	}
	line += ": " + string(a.Fate)
	if a.Delay > 0 {
		line += fmt.Sprintf(", due in %v", a.Delay)
	}
	if a.Err != nil {
		line += fmt.Sprintf(": %q", a.Err)
	}
	return line
}

// A Publication is one message that was stored.
type Publication struct {
	Topic   string
	Message *bus.Message
	At      time.Duration // since the test began
	Delay   time.Duration // as given to PublishAfter
}

// String returns the publication's line in the timeline.
func (p Publication) String() string {
	line := fmt.Sprintf("published %s %s %#.60q", p.Topic, p.Message.UUID, p.Message.Payload)
	if p.Delay > 0 {
		line += fmt.Sprintf(", due in %v", p.Delay)
	}
	return line
}

// Attempts returns a group's attempts, in the order in which they began. Those
// of one instant are in no fixed order, unless the route is ordered or has a
// concurrency of 1.
func (k *Kit) Attempts(group string) []Attempt {
	k.t.Helper()
	k.mustHave(group)
	return entriesOf(k.wire.timeline, func(a Attempt) bool { return a.Group == group })
}

// Published returns the messages stored so far, the test's own included, whose
// topic matches pattern. The oldest is first.
func (k *Kit) Published(pattern string) []Publication {
	k.t.Helper()
	k.must(bus.CheckPattern(pattern))
	return entriesOf(k.wire.timeline, func(p Publication) bool { return bus.Match(pattern, p.Topic) })
}

// Published is [Kit.Published] for a typed topic. It returns the values.
func Published[T any](k *Kit, topic bus.Topic[T]) (values []T) {
	k.t.Helper()
	for _, p := range k.Published(topic.Name()) {
		value, err := topic.Decode(p.Message)
		k.must(err)
		values = append(values, value)
	}
	return values
}

// DeadLetters returns the dead letters of a group, or of [bus.Parked], oldest first.
func (k *Kit) DeadLetters(group string) (letters []bus.DeadLetter) {
	k.t.Helper()
	k.must(k.wire.start())
	for letter, err := range k.wire.DeadLetters(k.t.Context(), group) {
		k.must(err)
		letters = append(letters, letter)
	}
	return letters
}

// Timeline returns what has happened so far, as a failing test prints it. Of a
// long one it gives the beginning and the end.
func (k *Kit) Timeline() string { return k.wire.timeline.String() }
