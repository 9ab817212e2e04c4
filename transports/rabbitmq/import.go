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
	if err := cmp.Or(t.usable(ctx), checkShelf(group), bus.CheckDeadLetters(letters, int(t.maxPayload.Load()))); err != nil {
		return err
	}
	parcels := make([]*parcel, len(letters))
	for i, letter := range letters {
		publishing, err := t.marshal(t.marshalerOf(group), letter.Message)
		if err != nil {
			return fmt.Errorf("dead letter %d of %d: %w", i+1, len(letters), err)
		}
		parcels[i] = &parcel{
			address:    address{exchange: t.layout.direct, key: t.layout.deadQueue(group)},
			Publishing: seal(publishing, letter.Last(group)),
		}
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
