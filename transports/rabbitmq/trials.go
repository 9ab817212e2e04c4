package rabbitmq

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A suspect is a delivery that has come back often for no reason that this
// process knows of.
//
// The broker's delivery count cannot convict it, since that also rises for every
// message fetched beside it. So a note goes into the group's trials queue before
// it runs alone, and is taken out after. Notes left there are its own crashes.
type suspect struct {
	*delivery
	note string
}

var _ bus.Suspect = suspect{}

// suspicious allows for every time that this transport gave the group's messages back.
func (d *delivery) suspicious() bool {
	count, _ := d.Headers["x-delivery-count"].(int64)
	return count >= bus.SuspectAfter && count-d.session.consumer.givenBack.Load() >= bus.SuspectAfter
}

func newSuspect(d *delivery) suspect {
	// The ID is no use here: a foreign message may get a new one with each delivery.
	sum := sha256.New()
	_, _ = fmt.Fprintln(sum, d.info.Attempt, d.MessageId, headerText(d.Headers, headerID), usersHeaders(d.Headers, 0))
	sum.Write(d.Body)
	return suspect{d, fmt.Sprintf("%x", sum.Sum(nil))}
}

func (s suspect) BeginTrial(ctx context.Context) (crashes int, err error) {
	t := s.session.consumer.transport
	authors, err := s.readNotes(ctx, false)
	if err != nil {
		return 0, err
	}
	// A process dies once, however many notes it wrote, and this one has not.
	delete(authors, t.instance)
	return len(authors), s.writeNote(ctx)
}

// writeNote does not wait out an alarm: the router has stopped every handler for
// the trial, and it may take their work to end the alarm.
func (s suspect) writeNote(ctx context.Context) error {
	c := s.session.consumer
	t := c.transport
	unblocked := t.publishing.untilBlocked()
	if unblocked.Err() != nil {
		return errBlocked
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(unblocked, cancel)()

	// A note that is on its way cannot be called back, so one that arrives late is taken out.
	_, err := tasks.Obtain(ctx, t.tasks, func() (*parcel, error) {
		p := &parcel{
			address:    address{exchange: t.layout.direct, key: t.layout.trialsQueue(c.source.Name)},
			Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent, AppId: t.instance, Body: []byte(s.note)},
		}
		t.sender.send(t.life, []*parcel{p})
		return p, p.err
	}, func(*parcel) { _ = s.clearNotes() })
	if err != nil && unblocked.Err() != nil {
		return errBlocked
	}
	return err
}

// EndTrial goes on in the background if ctx ends, since a note left behind would
// be taken for a crash. Close waits for it.
func (s suspect) EndTrial(ctx context.Context) error {
	t := s.session.consumer.transport
	return t.tasks.Await(ctx, func() error {
		if !t.calls.Enter() {
			return bus.ErrClosed
		}
		defer t.calls.Leave()
		return s.clearNotes()
	})
}

// clearNotes removes the message's notes. If ours is not among them it looks a
// few more times, since another instance may be reading it.
func (s suspect) clearNotes() error {
	t := s.session.consumer.transport
	return backoff.Retry(func() error {
		authors, err := s.readNotes(t.life, true)
		if err == nil && !authors[t.instance] {
			return errNoteMissing
		}
		return backoff.Permanent(err)
	}, backoff.WithMaxRetries(tasks.Pacing(t.life), noteSearches))
}

// readNotes reads the whole trials queue, which is nearly always empty, and returns
// the instances that have a note on the message. Notes that another instance is
// reading are missed, which only puts a verdict off.
func (s suspect) readNotes(ctx context.Context, remove bool) (map[string]bool, error) {
	c := s.session.consumer
	t := c.transport
	if !t.config.NoDeclare {
		if err := t.topology.declare(ctx, t.layout.trialsPlan(c.source.Name)); err != nil {
			return nil, err
		}
	}
	authors := map[string]bool{}
	err := t.consuming.withChannel(ctx, func(ch *amqp.Channel) error {
		for {
			note, ok, err := ch.Get(t.layout.trialsQueue(c.source.Name), false)
			if err != nil || !ok {
				return err
			}
			if string(note.Body) == s.note {
				if authors[note.AppId] = true; remove {
					_ = note.Ack(false) // The next Get reports a closed channel.
				}
			}
		}
	})
	if err != nil {
		return nil, err // The requests may still be running.
	}
	return authors, nil
}

var (
	errBlocked     = errors.New("the broker is in a memory or disk alarm")
	errNoteMissing = errors.New("the note of the trial is not in its queue")
)

// noteSearches is how many more times a missing note is looked for, over about 3 s.
const noteSearches = 6

// noteLife clears away the notes of messages that never came back.
const noteLife = 7 * 24 * time.Hour
