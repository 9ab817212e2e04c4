package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/sweep"
)

func (t *Transport) shelf(group string) sweep.Shelf[letter] {
	return sweep.Shelf[letter]{
		Name:     group,
		Pages:    func(ctx context.Context) iter.Seq2[[]letter, error] { return t.pages(ctx, group) },
		Describe: func(l letter) bus.DeadLetter { return describe(group, l) },
	}
}

// DeadLetters implements [bus.Transport]. It holds nothing, so it never makes another operation wait.
func (t *Transport) DeadLetters(ctx context.Context, group string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	return t.shelf(group).List(ctx, filters)
}

// DeleteDeadLetters implements [bus.Transport].
func (t *Transport) DeleteDeadLetters(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.shelf(group).Take(ctx, filter, func(ctx context.Context, letters []letter) (taken, stuck int, err error) {
		taken, err = t.erase(ctx, t.layout.dead(group), letters)
		return taken, 0, err
	})
}

// Replay implements [bus.Transport].
func (t *Transport) Replay(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.shelf(group).Take(ctx, filter, func(ctx context.Context, letters []letter) (taken, stuck int, err error) {
		parcels := make([]*parcel, len(letters))
		for i, l := range letters {
			parcels[i] = t.revive(describe(group, l))
			// This names the letter, not its message: only a second replay of it at the same time is dropped.
			parcels[i].Header.Set(nats.MsgIdHdr, fmt.Sprintf("replay-%d-%d", l.Sequence, l.Time.UnixNano()))
		}
		t.send(ctx, parcels)
		var sent []letter
		for i, p := range parcels {
			switch {
			case p.err == nil:
				sent = append(sent, letters[i])
			case errors.Is(p.err, bus.ErrUnroutable):
				stuck++
			default:
				err = p.err
			}
		}
		taken, deleteErr := t.erase(ctx, t.layout.dead(group), sent)
		return taken, stuck, t.explain(cmp.Or(err, deleteErr))
	})
}

func (t *Transport) revive(l bus.DeadLetter) *parcel {
	p := &parcel{key: bus.KeyOf(l.Message)}
	if l.Group == "" {
		p.Msg = encode(t.layout.topic(l.Topic), l.Message)
	} else {
		p.Msg = seal(t.layout.to(token(l.Group)), l.Message, bus.Info{Topic: l.Topic, Group: l.Group, Attempt: 1})
	}
	return p
}

// AddDeadLetters implements [bus.Transport].
func (t *Transport) AddDeadLetters(ctx context.Context, group string, letters ...bus.DeadLetter) error {
	if err := cmp.Or(bus.CheckDeadLetters(letters, t.payloadLimit), t.findGroup(ctx, group)); err != nil {
		return err
	}
	parcels := make([]*parcel, len(letters))
	for i, l := range letters {
		parcels[i] = &parcel{Msg: seal(t.layout.dead(group), l.Message, l.Last(group))}
	}
	t.send(ctx, parcels)
	for _, p := range parcels {
		if p.err != nil {
			return t.explain(p.err)
		}
	}
	return nil
}

// pages reads, in order, the letters that a group had when the reading began.
func (t *Transport) pages(ctx context.Context, group string) iter.Seq2[[]letter, error] {
	const most, mostBytes = 2000, 16 << 20
	return func(yield func([]letter, error) bool) {
		if err := t.findGroup(ctx, group); err != nil {
			yield(nil, err)
			return
		}
		var page []letter
		size := 0
		for l, err := range t.scan(ctx, t.layout.dead(group)) {
			if err != nil {
				yield(nil, t.explain(err))
				return
			}
			if page, size = append(page, l), size+len(l.Data); len(page) == most || size > mostBytes {
				if !yield(page, nil) {
					return
				}
				page, size = nil, 0
			}
		}
		yield(page, nil)
	}
}

// findGroup accepts a group that has gone if it left dead letters, as a temporary one may.
func (t *Transport) findGroup(ctx context.Context, group string) error {
	if err := t.calls.Check(ctx); err != nil || group == bus.Parked {
		return err
	}
	if err := bus.CheckGroup(group); err != nil {
		return err
	}
	for _, err := range t.scan(ctx, t.layout.dead(group)) {
		return t.explain(err)
	}
	known, err := t.routes.since(ctx, time.Now())
	if err == nil && !slices.ContainsFunc(known.groups, func(g bus.Group) bool { return g.Name == group }) {
		err = fmt.Errorf("%w: %q", bus.ErrUnknownGroup, group)
	}
	return t.explain(err)
}

func describe(group string, l letter) bus.DeadLetter {
	info, _ := envelope.Decode(l.Header.Get(envelope.Header))
	if group != bus.Parked {
		info.Group = group
	}
	return bus.NewDeadLetter(decode(l.Header, l.Data, func() string { return fmt.Sprint("letter-", l.Sequence) }), info)
}
