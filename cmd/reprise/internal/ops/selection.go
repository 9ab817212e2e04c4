// Package ops holds the operations that the command and the dashboard share.
package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// ErrNoSelection keeps a replay or a deletion from taking everything by accident.
var ErrNoSelection = errors.New("choose dead letters with a filter, or ask for all of them")

// A Selection chooses among a group's dead letters, or among the [bus.Parked] messages.
type Selection struct {
	Group string

	IDs       []string
	Topic     string // a pattern
	Error     string // text in the last failure
	Cause     string // exactly as [CauseOf] gives it
	OlderThan time.Duration
	NewerThan time.Duration
	DeadAt    time.Time // exactly; tells apart letters that share an ID

	All   bool // allows a replay or deletion with none of the above
	Limit int  // zero for none
}

func (s Selection) filters() (filters []bus.Filter, err error) {
	if len(s.IDs) > 0 {
		filters = append(filters, bus.ByID(s.IDs...))
	}
	if s.Topic != "" {
		filters, err = append(filters, bus.ByTopic(s.Topic)), bus.CheckPattern(s.Topic)
	}
	if s.Error != "" {
		filters = append(filters, bus.ByError(s.Error))
	}
	if s.Cause != "" {
		filters = append(filters, func(letter bus.DeadLetter) bool { return CauseOf(letter) == s.Cause })
	}
	if s.OlderThan > 0 {
		filters = append(filters, bus.DeadBefore(time.Now().Add(-s.OlderThan)))
	}
	if s.NewerThan > 0 {
		filters = append(filters, bus.DeadSince(time.Now().Add(-s.NewerThan)))
	}
	if !s.DeadAt.IsZero() {
		filters = append(filters, func(letter bus.DeadLetter) bool { return letter.DeadAt.Equal(s.DeadAt) })
	}
	if s.Limit < 0 || s.OlderThan < 0 || s.NewerThan < 0 {
		err = fmt.Errorf("%w limit or age: it cannot be negative", bus.ErrInvalid)
	}
	return filters, err
}

// Deliberate returns the selection's filter, if it is explicit enough to change anything.
func (s Selection) Deliberate() (bus.Filter, error) {
	filters, err := s.filters()
	if err == nil && len(filters) == 0 && !s.All {
		err = ErrNoSelection
	}
	return bus.All(filters...), err
}

// List yields the selected letters, oldest first. It reads on past the limit, since on
// RabbitMQ only a finished listing keeps the order; a caller in a hurry can break off.
func List(ctx context.Context, t bus.Transport, s Selection) iter.Seq2[bus.DeadLetter, error] {
	return func(yield func(bus.DeadLetter, error) bool) {
		filters, err := s.filters()
		if err != nil {
			yield(bus.DeadLetter{}, err)
			return
		}
		listed := 0
		for letter, err := range t.DeadLetters(ctx, s.Group, filters...) {
			if listed++; (err != nil || s.Limit == 0 || listed <= s.Limit) && !yield(letter, err) {
				return
			}
		}
	}
}

// Visit is [List] for showing letters the moment that they are read, which on RabbitMQ is
// sooner. It returns how many there are without the limit. visit must not use the transport.
func Visit(ctx context.Context, t bus.Transport, s Selection, visit func(bus.DeadLetter)) (total int, err error) {
	filters, err := s.filters()
	if err != nil {
		return 0, err
	}
	for _, err := range t.DeadLetters(ctx, s.Group, append(filters, func(letter bus.DeadLetter) bool {
		if total++; s.Limit == 0 || total <= s.Limit {
			visit(letter)
		}
		return false
	})...) {
		return total, err // No letter passes, so this is a failure.
	}
	return total, ctx.Err()
}

// Expect returns how many letters are selected, or -1 if only reading them would tell.
func Expect(ctx context.Context, t bus.Inspector, s Selection) int {
	if filters, _ := s.filters(); len(filters) > 0 {
		return cmp.Or(s.Limit, -1)
	}
	n := 0
	if s.Group == bus.Parked {
		status, _ := t.Status(ctx) // Whatever follows will meet the same failure.
		n = status.Parked
	} else if status, err := t.Status(ctx, s.Group); err == nil {
		n = status.Groups[0].Dead
	}
	return cmp.Or(min(n, cmp.Or(s.Limit, n)), -1)
}

// Count returns how many letters are selected, which is what a dry run reports.
func Count(ctx context.Context, t bus.Transport, s Selection) (n int, err error) {
	for _, err := range List(ctx, t, s) {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

// Delete deletes the selected letters and returns how many, also beside an error.
func Delete(ctx context.Context, t bus.Transport, s Selection) (int, error) {
	selected, err := s.Deliberate()
	if err != nil {
		return 0, err
	}
	chosen := 0
	return t.DeleteDeadLetters(ctx, s.Group, func(letter bus.DeadLetter) bool {
		if s.Limit > 0 && chosen == s.Limit || !selected(letter) {
			return false
		}
		chosen++
		return true
	})
}
