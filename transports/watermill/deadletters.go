package watermill

import (
	"context"
	"iter"
	"math"

	"github.com/reprisebus/reprise/bus"
)

// DeadLetters implements [bus.Transport].
func (t *Transport) DeadLetters(ctx context.Context, group string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	return func(yield func(bus.DeadLetter, error) bool) {
		if err := t.checkLetters(ctx, group); err != nil {
			yield(bus.DeadLetter{}, err)
			return
		}
		for letter, err := range t.config.Store.DeadLetters(ctx, group, restoring(bus.All(filters...))) {
			if !yield(restored(letter), err) {
				return
			}
		}
	}
}

// Replay implements [bus.Transport]. The messages come back through the store.
func (t *Transport) Replay(ctx context.Context, group string, filter bus.Filter) (int, error) {
	if err := t.checkLetters(ctx, group); err != nil {
		return 0, err
	}
	return t.config.Store.Replay(ctx, group, restoring(filter))
}

// DeleteDeadLetters implements [bus.Transport].
func (t *Transport) DeleteDeadLetters(ctx context.Context, group string, filter bus.Filter) (int, error) {
	if err := t.checkLetters(ctx, group); err != nil {
		return 0, err
	}
	return t.config.Store.DeleteDeadLetters(ctx, group, restoring(filter))
}

// AddDeadLetters implements [bus.Transport].
func (t *Transport) AddDeadLetters(ctx context.Context, group string, letters ...bus.DeadLetter) error {
	if err := t.checkLetters(ctx, group); err != nil {
		return err
	}
	return t.config.Store.AddDeadLetters(ctx, group, letters...)
}

func (t *Transport) checkLetters(ctx context.Context, group string) error {
	if group == bus.Parked {
		return unsupported("a wrapped Pub/Sub parks nothing, since it cannot tell that no group takes a topic")
	}
	return t.usable(ctx)
}

// storable returns a letter that the store will take. Most are kept as they are, so
// that tools can read them in the store. One whose ID or metadata another publisher
// took past the limits becomes a parcel, with the Info that a replay gives.
func storable(letter bus.DeadLetter, group string) bus.DeadLetter {
	if bus.CheckDeadLetters([]bus.DeadLetter{letter}, math.MaxInt) != nil ||
		bus.CheckPublish(0, parcelTopic(group), []*bus.Message{letter.Message}, math.MaxInt) != nil {
		letter.Message = pack(letter.Message, bus.Info{Topic: letter.Topic, Group: group, Attempt: 1})
		letter.Topic = parcelTopic(group)
	}
	return letter
}

// restored undoes storable.
func restored(letter bus.DeadLetter) bus.DeadLetter {
	if letter.Topic == parcelTopic(letter.Group) {
		if msg, info, ok := unpack(letter.Message); ok {
			letter.Message, letter.Topic = msg, info.Topic
		}
	}
	return letter
}

func restoring(filter bus.Filter) bus.Filter {
	if filter == nil {
		return nil // The store refuses it.
	}
	return func(letter bus.DeadLetter) bool { return filter(restored(letter)) }
}
