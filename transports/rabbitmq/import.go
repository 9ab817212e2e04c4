package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprisebus/reprise/bus"
)

// AddDeadLetters implements [bus.Transport].
func (t *Transport) AddDeadLetters(ctx context.Context, group string, letters ...bus.DeadLetter) error {
	if err := cmp.Or(t.calls.Check(ctx), checkShelf(group), bus.CheckDeadLetters(letters, t.MaxPayload())); err != nil {
		return err
	}
	parcels := make([]*parcel, len(letters))
	for i, letter := range letters {
		p, err := t.exhume(group, letter)
		if err != nil {
			return fmt.Errorf("dead letter %d of %d: %w", i+1, len(letters), err)
		}
		p.exchange, p.key, parcels[i] = t.layout.direct, t.layout.deadQueue(group), p
	}
	t.sender.send(ctx, parcels)
	for _, p := range parcels {
		if errors.Is(p.err, bus.ErrUnroutable) {
			return fmt.Errorf("rabbitmq: %w: %q", bus.ErrUnknownGroup, group)
		}
		if p.err != nil {
			return fmt.Errorf("rabbitmq: dead letters of %s: %w", group, p.err)
		}
	}
	return nil
}

// exhume turns a letter back into the message that it was read from.
func (t *Transport) exhume(group string, letter bus.DeadLetter) (*parcel, error) {
	publishing, err := t.marshalerOf(group).Marshal(letter.Message)
	if err != nil {
		return nil, fmt.Errorf("marshal: %w", err)
	}
	r, err := restore(publishing, letter, t.layout)
	if err != nil {
		return nil, err
	}
	p := r.successor(t.layout, letter.Last(group))
	return p, checkPublishing(&p.Publishing, t.frameLimit)
}
