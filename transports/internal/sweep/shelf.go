package sweep

import (
	"context"
	"fmt"
	"iter"

	"github.com/reprisebus/reprise/bus"
)

// A Shelf is one group's dead letters, in a store that can read them without holding them.
type Shelf[T any] struct {
	Name string
	// Pages reads, in order, the letters that were there when the reading began.
	Pages    func(context.Context) iter.Seq2[[]T, error]
	Describe func(T) bus.DeadLetter
}

// List implements [bus.Transport.DeadLetters].
func (s Shelf[T]) List(ctx context.Context, filters []bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	chosen := bus.All(filters...)
	return func(yield func(bus.DeadLetter, error) bool) {
		for page, err := range s.Pages(ctx) {
			for _, stored := range page {
				if err = ctx.Err(); err != nil {
					break
				}
				if letter := s.Describe(stored); chosen(letter) && !yield(letter, nil) {
					return
				}
			}
			if err != nil {
				yield(bus.DeadLetter{}, err)
				return
			}
		}
	}
}

// Take gives the chosen letters to dispose in batches. That reports how many it
// removed, and how many it left because they have nowhere to go.
func (s Shelf[T]) Take(ctx context.Context, chosen bus.Filter, dispose func(context.Context, []T) (taken, stuck int, err error)) (int, error) {
	if chosen == nil {
		return 0, bus.ErrNoFilter
	}
	finishing, cancel := Finishing(ctx)
	defer cancel()
	allTaken, allStuck := 0, 0
	for page, err := range s.Pages(ctx) {
		if err != nil {
			return allTaken, err
		}
		for batch := range Choose(ctx, page, func(stored T) bool { return chosen(s.Describe(stored)) }) {
			taken, stuck, err := dispose(finishing, batch)
			if allTaken, allStuck = allTaken+taken, allStuck+stuck; err != nil {
				return allTaken, err
			}
		}
	}
	if ctx.Err() == nil && allStuck > 0 {
		return allTaken, fmt.Errorf("%d messages of %s stay where they were: %w", allStuck, s.Name, bus.ErrUnroutable)
	}
	return allTaken, ctx.Err()
}
