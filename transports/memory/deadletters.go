package memory

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprisebus/reprise/bus"
)

// A shelf holds dead letters or parked messages, oldest first. Operations work
// on a snapshot and claim letters one by one, so they never wait for each other.
type shelf struct {
	mu      sync.Mutex
	letters []*letter
}

type letter struct {
	*entry
	taken atomic.Bool
}

func (l *letter) describe() bus.DeadLetter {
	return bus.NewDeadLetter(l.copyTo(&bus.Message{}), *l.info)
}

func (s *shelf) add(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.letters = append(s.letters, &letter{entry: e})
}

// tidy forgets the letters that were taken and returns the others.
func (s *shelf) tidy() []*letter {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.letters = slices.DeleteFunc(s.letters, func(l *letter) bool { return l.taken.Load() })
	return slices.Clone(s.letters)
}

func (t *Transport) park(e *entry) {
	info := bus.Info{Topic: e.topic}.WithFailure(bus.ErrUnroutable)
	t.parked.add(e.with(&info))
}

// shelf finds the letters of a group. The group is nil for the parked messages.
func (t *Transport) shelf(ctx context.Context, name string) (*shelf, *group, error) {
	if err := t.usable(ctx); err != nil {
		return nil, nil, err
	}
	if name == bus.Parked {
		return t.parked, nil, nil
	}
	if err := bus.CheckGroup(name); err != nil {
		return nil, nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[name]
	if g == nil {
		return nil, nil, fmt.Errorf("memory: %w: %q", bus.ErrUnknownGroup, name)
	}
	return g.dead, g, nil
}

// DeadLetters implements [bus.Transport].
func (t *Transport) DeadLetters(ctx context.Context, name string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	chosen := bus.All(filters...)
	return func(yield func(bus.DeadLetter, error) bool) {
		s, _, err := t.shelf(ctx, name)
		if err != nil {
			yield(bus.DeadLetter{}, err)
			return
		}
		for _, l := range s.tidy() {
			if err := t.usable(ctx); err != nil {
				yield(bus.DeadLetter{}, err)
				return
			}
			if letter := l.describe(); chosen(letter) && !yield(letter, nil) {
				return
			}
		}
	}
}

// AddDeadLetters implements [bus.Transport].
func (t *Transport) AddDeadLetters(ctx context.Context, name string, letters ...bus.DeadLetter) error {
	s, _, err := t.shelf(ctx, name)
	if err = cmp.Or(err, bus.CheckDeadLetters(letters, maxPayload)); err != nil {
		return err
	}
	for _, letter := range letters {
		s.add(store(letter.Topic, letter.Message).with(new(letter.Last(name))))
	}
	return nil
}

// Replay implements [bus.Transport].
func (t *Transport) Replay(ctx context.Context, name string, filter bus.Filter) (int, error) {
	return t.take(ctx, name, filter, func(g *group, e *entry) []*group {
		if g == nil {
			return t.route(e.topic)
		}
		return []*group{g}
	})
}

// DeleteDeadLetters implements [bus.Transport].
func (t *Transport) DeleteDeadLetters(ctx context.Context, name string, filter bus.Filter) (int, error) {
	return t.take(ctx, name, filter, nil)
}

// take removes the chosen letters. With a destination, it sends each there, and
// leaves those that have none.
func (t *Transport) take(ctx context.Context, name string, chosen bus.Filter, destination func(*group, *entry) []*group) (int, error) {
	if chosen == nil {
		return 0, bus.ErrNoFilter
	}
	s, g, err := t.shelf(ctx, name)
	if err != nil {
		return 0, err
	}
	defer s.tidy()
	taken, stuck := 0, 0
	for _, l := range s.tidy() {
		if err := t.usable(ctx); err != nil {
			return taken, err
		}
		if !chosen(l.describe()) {
			continue
		}
		var groups []*group
		if destination != nil {
			if groups = destination(g, l.entry); len(groups) == 0 {
				stuck++
				continue
			}
		}
		if l.taken.CompareAndSwap(false, true) {
			fanOut(groups, l.with(nil))
			taken++
		}
	}
	if stuck > 0 {
		return taken, fmt.Errorf("memory: %d messages stay parked: %w", stuck, bus.ErrUnroutable)
	}
	return taken, nil
}
