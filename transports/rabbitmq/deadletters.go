package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/sweep"
)

// A listing reads this far ahead of its caller. One that fits has let go of the
// lock before its first letter, so the loop over it may replay and delete.
const (
	readAhead      = 5000
	readAheadBytes = 32 << 20
)

var errTierGone = errors.New("its group's queue, or a tier on the way there, was gone")

// DeadLetters implements [bus.Transport].
//
// Operations on one group's dead letters take turns, and give up with
// [bus.ErrBusy] after 30 s. A listing of more than 5,000 letters or 32 MiB keeps
// its turn while the caller loops over it.
func (t *Transport) DeadLetters(ctx context.Context, group string, filters ...bus.Filter) iter.Seq2[bus.DeadLetter, error] {
	chosen := bus.All(filters...)
	return func(yield func(bus.DeadLetter, error) bool) {
		var ahead []bus.DeadLetter
		size, stopped := 0, false
		flush := func() {
			for _, letter := range ahead {
				if stopped = !yield(letter, nil); stopped {
					break
				}
				if err := ctx.Err(); err != nil {
					yield(bus.DeadLetter{}, err)
					stopped = true
					break
				}
			}
			ahead, size = nil, 0
		}
		err := t.eachPage(ctx, group, func(_ *scan, page []*received) (more bool, err error) {
			for _, r := range page {
				if letter := t.describe(group, r); chosen(letter) {
					ahead, size = append(ahead, letter), size+len(r.Body)
				}
			}
			if len(ahead) > readAhead || size > readAheadBytes {
				flush()
			}
			return !stopped, nil
		})
		if flush(); err != nil && !stopped {
			yield(bus.DeadLetter{}, err)
		}
	}
}

// DeleteDeadLetters implements [bus.Transport].
func (t *Transport) DeleteDeadLetters(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.take(ctx, group, filter, func(letters []bus.DeadLetter) []error { return make([]error, len(letters)) })
}

// Replay implements [bus.Transport]. A parked message that is not yet due waits
// out the rest of its delay.
func (t *Transport) Replay(ctx context.Context, group string, filter bus.Filter) (int, error) {
	return t.take(ctx, group, filter, func(letters []bus.DeadLetter) []error {
		sending, cancel := sweep.Finishing(ctx)
		defer cancel()

		parcels, batches := make([]*parcel, len(letters)), map[string][]*parcel{}
		for i, letter := range letters {
			p, tiers := t.revive(letter, group == bus.Parked)
			if parcels[i] = p; len(tiers) > 0 {
				t.sender.send(sending, []*parcel{p}, tiers...)
			} else {
				batches[p.exchange] = append(batches[p.exchange], p)
			}
		}
		for _, batch := range batches {
			t.sender.send(sending, batch)
		}
		fates := make([]error, len(letters))
		for i, p := range parcels {
			fates[i] = p.err
		}
		return fates
	})
}

// revive makes the first attempt of a letter's new life.
func (t *Transport) revive(letter bus.DeadLetter, parked bool) (*parcel, []tier) {
	r := letter.Native.(*received) // describe put it there.
	info := bus.Info{Topic: letter.Topic, Group: letter.Group, Attempt: 1}
	var tiers []tier
	if parked {
		if old, _ := r.readEnvelope(); time.Until(old.Due) > 0 {
			info.Due, tiers = old.Due, cascade(min(time.Until(old.Due), bus.MaxDelay))
		}
	}
	p := r.successor(t.layout, info)
	switch {
	case letter.Group == "" && len(tiers) == 0:
		p.Publishing, p.exchange, p.key = r.publishing(), r.Exchange, r.RoutingKey
		p.Headers, p.UserId = usersHeaders(r.Headers, 0), ""
	case letter.Group == "":
		t.layout.aim(p, tiers, toTopic, letter.Topic)
	default:
		t.layout.aim(p, tiers, toGroup, t.layout.queue(letter.Group))
	}
	if frameSize(&p.Publishing) > t.frameLimit {
		p.Headers = usersHeaders(p.Headers, 0)
	}
	return p, tiers
}

// take removes each chosen letter for which dispose reports no error.
func (t *Transport) take(ctx context.Context, group string, chosen bus.Filter, dispose func([]bus.DeadLetter) []error) (int, error) {
	if chosen == nil {
		return 0, bus.ErrNoFilter
	}
	taken, stuck := 0, 0
	var why error
	err := t.eachPage(ctx, group, func(s *scan, page []*received) (more bool, err error) {
		letters := make([]bus.DeadLetter, len(page))
		for i, r := range page {
			letters[i] = t.describe(group, r)
		}
		gone := map[bus.Native]bool{}
		for batch := range sweep.Choose(ctx, letters, chosen) {
			for i, fate := range dispose(batch) {
				if gone[batch[i].Native] = fate == nil; fate == nil {
					taken++
				} else {
					stuck, why = stuck+1, cmp.Or(why, fate)
				}
			}
		}
		return true, cmp.Or(s.remove(page, gone), ctx.Err())
	})
	if err == nil && stuck > 0 {
		err = fmt.Errorf("rabbitmq: %d messages of %s stay where they were: %w", stuck, group, why)
	}
	return taken, err
}

// eachPage scans a group's dead letters.
func (t *Transport) eachPage(ctx context.Context, group string, visit func(*scan, []*received) (more bool, err error)) (err error) {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("rabbitmq: dead letters of %s: %w", group, err)
		}
	}()
	s, err := t.startScan(ctx, group)
	if err != nil {
		return err
	}
	finishing, cancel := sweep.Finishing(ctx)
	defer cancel()
	defer func() { err = cmp.Or(err, s.finish(finishing)) }()
	for more := true; more && err == nil; {
		var page []*received
		if page, err = s.next(ctx); len(page) == 0 {
			break
		}
		more, err = visit(s, page)
	}
	return err
}

// describe reads a message from a group's dead letters, or from the parked ones.
func (t *Transport) describe(group string, r *received) bus.DeadLetter {
	info, sealed := r.readEnvelope()
	if sealed {
		r.unseal(t.layout, info)
	} else {
		info.Topic = r.RoutingKey
	}
	info.Native = r
	if group != bus.Parked {
		info.Group = group
	} else if !info.Due.IsZero() || !sealed { // One that was added has its own account.
		cause := bus.ErrUnroutable
		if info.Group != "" {
			cause = errTierGone
		}
		info.Attempt = max(info.Attempt-1, 0) // The one that it was waiting for never began.
		info.History = append(info.History, bus.Failure{Attempt: info.Attempt, At: info.Due, Error: cause.Error()})
	}
	msg, _ := r.message(t.marshalerOf(info.Group)) // One that the marshaler rejects is shown raw.
	return bus.NewDeadLetter(msg, info)
}

func (t *Transport) marshalerOf(group string) wamqp.Marshaler {
	return cmp.Or(cmp.Or(t.config.Groups[group].Topology, &wamqp.Config{}).Marshaler, t.config.Marshaler)
}

// checkShelf reports what is wrong with the name of a group, or of the parked messages.
func checkShelf(group string) error {
	if group == bus.Parked {
		return nil
	}
	return bus.CheckGroup(group)
}
