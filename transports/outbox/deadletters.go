package outbox

import (
	"context"
	"iter"

	"github.com/reprisebus/reprise/bus"
)

// DeadLetters lists the messages that the outbox gave up on, as they were published.
func (o *Outbox) DeadLetters(ctx context.Context, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	return func(yield func(bus.DeadLetter, error) bool) {
		for letter, err := range o.store.DeadLetters(ctx, o.config.Name, unwrapped(bus.All(filters...))) {
			if !yield(unwrapLetter(letter), err) {
				return
			}
		}
	}
}

// Replay puts dead letters back into the outbox.
func (o *Outbox) Replay(ctx context.Context, filter bus.Filter) (int, error) {
	return o.store.Replay(ctx, o.config.Name, unwrapped(filter))
}

// DeleteDeadLetters deletes dead letters.
func (o *Outbox) DeleteDeadLetters(ctx context.Context, filter bus.Filter) (int, error) {
	return o.store.DeleteDeadLetters(ctx, o.config.Name, unwrapped(filter))
}

func unwrapped(filter bus.Filter) bus.Filter {
	if filter == nil {
		return nil
	}
	return func(letter bus.DeadLetter) bool { return filter(unwrapLetter(letter)) }
}

func unwrapLetter(letter bus.DeadLetter) bus.DeadLetter {
	if letter.Message != nil {
		out := unwrap(letter.Message)
		letter.Topic, letter.Message = out.Topic, out.Messages[0]
	}
	return letter
}
