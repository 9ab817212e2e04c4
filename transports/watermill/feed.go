package watermill

import (
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// An arrival is a message on its way to a consumer, from the source or the store.
type arrival struct {
	msg      *bus.Message // as it was received
	info     bus.Info
	original original
}

// An original is what stands for an arrival in the place that it came from.
type original interface {
	Ack()
	Release()
}

type fromSource struct{ msg *message.Message }

func (o fromSource) Ack()     { o.msg.Ack() }
func (o fromSource) Release() { o.msg.Nack() }

// A feed merges a group's subscriptions into one channel, until its context ends.
// Each subscription is read only one message ahead.
type feed struct {
	transport *Transport
	ctx       context.Context
	owner     *tasks.Group
	group     string
	arrivals  chan arrival
}

func (t *Transport) newFeed(ctx context.Context, owner *tasks.Group, group string) *feed {
	return &feed{t, ctx, owner, group, make(chan arrival)}
}

// subscribe adds one subscription, and renews it whenever the subscriber ends it.
func (f *feed) subscribe(subscriber message.Subscriber, topic string) error {
	open := func() (<-chan *message.Message, error) { return subscriber.Subscribe(f.ctx, topic) }
	messages, err := open()
	if err != nil {
		return err
	}
	started := f.owner.Start(func() {
		for f.relay(messages, topic); f.ctx.Err() == nil; f.relay(messages, topic) {
			f.transport.config.Logger.Warn("reprise: a subscription ended; subscribing again", "group", f.group, "topic", topic)
			if messages = f.reopen(open); messages == nil {
				return
			}
		}
	})
	if !started {
		return bus.ErrClosed
	}
	return nil
}

// reopen returns nil if the feed ends first. It begins with a pause, since a
// subscription may well open and end at once.
func (f *feed) reopen(open func() (<-chan *message.Message, error)) <-chan *message.Message {
	select {
	case <-time.After(time.Second):
	case <-f.ctx.Done():
		return nil
	}
	messages, _ := backoff.RetryWithData(open, tasks.Pacing(f.ctx))
	return messages
}

// relay reads a subscription to its end. That includes what comes after the feed has
// ended, since a subscriber may not stop while a message is unanswered.
func (f *feed) relay(messages <-chan *message.Message, topic string) {
	for {
		select {
		case msg, ok := <-messages:
			if !ok {
				return
			}
			f.offer(arrival{adopt(msg), bus.Info{Topic: topic, Group: f.group, Attempt: 1}, fromSource{msg}})
		case <-f.transport.life.Done():
			return
		}
	}
}

// relayStored reads the group's retries and replays, until the store's consumer fails.
func (f *feed) relayStored(stored bus.Consumer) error {
	for f.ctx.Err() == nil {
		d, err := stored.Next(f.ctx)
		if err != nil {
			return err
		}
		a := arrival{d.Message(), d.Info(), d}
		if a.info.Topic == parcelTopic(f.group) {
			if msg, info, ok := unpack(a.msg); ok {
				a.msg, a.info = msg, info
			}
		}
		f.offer(a)
	}
	return f.ctx.Err()
}

func (f *feed) offer(a arrival) {
	select {
	case f.arrivals <- a:
	case <-f.ctx.Done():
		a.original.Release()
	}
}

// adopt returns a message from any publisher with an ID, and without reserved metadata.
func adopt(foreign *message.Message) *bus.Message {
	msg := foreign.Copy()
	if msg.UUID == "" {
		msg.UUID = bus.NewMessage(nil).UUID
	}
	maps.DeleteFunc(msg.Metadata, func(key, _ string) bool { return bus.Reserved(key) })
	return msg
}
