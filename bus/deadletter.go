package bus

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// Parked stands in for a group's name in the dead-letter operations, to reach
// the messages that had nowhere to go. Replaying one routes it afresh; if it
// still has nowhere to go it stays parked, and the error is [ErrUnroutable].
const Parked = "(parked)"

// A DeadLetter is a message that a group gave up on, or a parked message.
type DeadLetter struct {
	Message  *Message
	Topic    string
	Group    string // empty for a parked message that was not on its way to one group
	Attempts int
	Error    string // the last failure

	FirstFailedAt time.Time
	DeadAt        time.Time
	History       []Failure
	Native        Native
}

// NewDeadLetter describes a message that was given up with last as its Info.
func NewDeadLetter(msg *Message, last Info) DeadLetter {
	letter := DeadLetter{
		Message: msg, Topic: last.Topic, Group: last.Group,
		Attempts: last.Attempt, History: slices.Clone(last.History), Native: last.Native,
	}
	if n := len(last.History); n > 0 {
		letter.FirstFailedAt = last.History[0].At
		letter.DeadAt, letter.Error = last.History[n-1].At, last.History[n-1].Error
	}
	return letter
}

// Last returns the Info that a letter is stored with among a group's, or among the
// [Parked]. It undoes [NewDeadLetter], and brings a history from elsewhere within the limits.
func (l DeadLetter) Last(group string) Info {
	last := Info{Topic: l.Topic, Group: group, Attempt: l.Attempts, Native: l.Native}
	if group == Parked {
		last.Group = l.Group
	}
	history := l.History
	if len(history) == 0 {
		history = []Failure{{l.Attempts, cmp.Or(l.DeadAt, time.Now()), l.Error}}
	}
	for _, failure := range history {
		last = last.WithFailure(errors.New(failure.Error))
		added := &last.History[len(last.History)-1]
		added.Attempt, added.At = failure.Attempt, cmp.Or(failure.At, added.At).UTC()
	}
	return last
}

// A Filter chooses dead letters. An operation calls it once for each letter,
// in order.
type Filter func(DeadLetter) bool

// All chooses the letters that pass every filter. With none, it chooses all.
func All(filters ...Filter) Filter {
	return func(letter DeadLetter) bool {
		return !slices.ContainsFunc(filters, func(passes Filter) bool { return !passes(letter) })
	}
}

// ByID chooses the letters whose message has one of these IDs.
func ByID(ids ...string) Filter {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	return func(letter DeadLetter) bool { return wanted[letter.Message.UUID] }
}

// ByTopic chooses the letters whose topic matches pattern.
func ByTopic(pattern string) Filter {
	return func(letter DeadLetter) bool { return Match(pattern, letter.Topic) }
}

// ByError chooses the letters whose last failure contains text.
func ByError(text string) Filter {
	return func(letter DeadLetter) bool { return strings.Contains(letter.Error, text) }
}

// DeadBefore chooses the letters that were given up before t.
func DeadBefore(t time.Time) Filter {
	return func(letter DeadLetter) bool { return letter.DeadAt.Before(t) }
}

// DeadSince chooses the letters that were given up at t or later.
func DeadSince(t time.Time) Filter {
	return func(letter DeadLetter) bool { return !letter.DeadAt.Before(t) }
}
