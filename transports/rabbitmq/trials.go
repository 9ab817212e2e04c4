package rabbitmq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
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
	c := s.session.consumer
	t := c.transport
	if crashes, err = s.countNotes(ctx, false); err != nil {
		return 0, err
	}
	p := &parcel{
		address:    address{exchange: t.layout.direct, key: t.layout.trialsQueue(c.source.Name)},
		Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(s.note)},
	}
	t.sender.send(ctx, []*parcel{p})
	return crashes, p.err
}

func (s suspect) EndTrial(ctx context.Context) error {
	_, err := s.countNotes(ctx, true)
	return err
}

// countNotes reads the whole trials queue, which is nearly always empty. Notes
// that another instance is reading are missed, which only puts a verdict off.
func (s suspect) countNotes(ctx context.Context, remove bool) (int, error) {
	c := s.session.consumer
	t := c.transport
	counted := make(chan int, 1)
	err := t.consuming.withChannel(ctx, func(ch *amqp.Channel) error {
		if !t.config.NoDeclare {
			if err := t.layout.trialsPlan(c.source.Name).declare(ch); err != nil {
				return err
			}
		}
		for count := 0; ; {
			note, ok, err := ch.Get(t.layout.trialsQueue(c.source.Name), false)
			if err != nil {
				return err
			}
			if !ok {
				counted <- count
				return nil
			}
			if string(note.Body) == s.note {
				if count++; remove {
					_ = note.Ack(false) // The next Get reports a closed channel.
				}
			}
		}
	})
	if err != nil {
		return 0, err
	}
	return <-counted, nil
}

// noteLife clears away the notes of messages that never came back.
const noteLife = 7 * 24 * time.Hour
