package nats

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const moverName = "mover"

// keptKeys is how many keys the mover remembers before it drops those that it is done with.
const keptKeys = 1 << 16

// startMover takes delayed messages, as they fall due, on to the main stream. Every
// open transport helps. The server's schedules cannot leave their stream, and in the
// main one a message whose group had gone would vanish instead of being parked.
func (t *Transport) startMover(ctx context.Context) error {
	declare := func(ctx context.Context) (consumer jetstream.Consumer, err error) {
		err = t.persist(ctx, func(ctx context.Context) error {
			consumer, err = t.js.Consumer(ctx, t.layout.delayStream(), moverName)
			if errors.Is(err, jetstream.ErrConsumerNotFound) {
				consumer, err = t.js.CreateOrUpdateConsumer(ctx, t.layout.delayStream(), jetstream.ConsumerConfig{
					Durable: moverName, FilterSubject: t.layout.due(), AckWait: t.config.Lease, MaxAckPending: -1, MaxWaiting: 1 << 16,
				})
			}
			return err
		})
		return consumer, err
	}
	c, err := t.newConsumer(ctx, bus.Group{}, bus.ConsumeOptions{Concurrency: 1}, declare)
	if err != nil {
		return err
	}
	t.consumers.Start(func() {
		previous := map[string]chan struct{}{} // by key: closed when its latest message has been moved
		for {
			d, err := c.next(t.closing)
			if err != nil {
				return
			}
			t.move(d, previous)
		}
	})
	return nil
}

// move lets a message of one key overtake no other that this transport is moving.
func (t *Transport) move(d *delivery, previous map[string]chan struct{}) {
	info := d.sealed()
	if early := time.Until(info.Due); early > time.Millisecond && early < time.Hour { // The server's clock is ahead of ours.
		d.giveBack(early)
		return
	}
	to, msg := d.header.Get(headerTo), d.decode()
	key, moved := bus.KeyOf(msg), make(chan struct{})
	ahead, done := previous[key], sync.OnceFunc(func() { close(moved) })
	if len(previous) >= keptKeys {
		maps.DeleteFunc(previous, func(_ string, moved chan struct{}) bool { return isClosed(moved) })
	}
	begun := d.replace("delayed message", func(ctx context.Context) error {
		defer done() // even after a failure, so that one message cannot hold its key back for ever
		if ahead != nil && tasks.Wait(ctx, ahead) != nil {
			return ctx.Err()
		}
		err := bus.ErrUnroutable
		if t.layout.inMainStream(to) {
			err = t.store(ctx, seal(to, msg, info))
		}
		if errors.Is(err, bus.ErrUnroutable) {
			last := info
			last.Attempt-- // The one that it was waiting for never began.
			return t.store(ctx, t.parked(msg, last))
		}
		return err
	})
	if begun && key != "" {
		previous[key] = moved
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
