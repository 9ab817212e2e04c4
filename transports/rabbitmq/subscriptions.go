package rabbitmq

import (
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/tasks"
	"github.com/reprisebus/reprise/transports/internal/window"
)

const (
	// The smallest window is given back later than others, since it is soon refilled anyway.
	patientStallTime = time.Minute

	// A consumer without acks stops its subscription when it holds this much.
	floodMessages = 4096
	floodBytes    = 64 << 20
)

// review changes the window if it is far from what the handler's pace calls for.
func (s *session) review() error {
	c := s.consumer
	if c.source.NoAck {
		return nil
	}
	if c.source.Ordered {
		return s.reviewHeld()
	}
	patience := window.StallTime
	if s.window == c.pace.Concurrency() {
		patience = patientStallTime
	}
	// A temporary queue has no other instance to give to, and needs its subscription to live.
	if oldest, ok := c.buffer.Peek(); ok && time.Since(oldest.slot.arrived) > patience && !c.source.Temporary {
		return s.stall()
	}
	if want := c.pace.Window(); 2*want >= 3*s.window || 2*want <= s.window {
		return s.resize(want)
	}
	return nil
}

// resize subscribes afresh, since a quorum queue applies a prefetch only to new
// subscriptions. Cancelling first keeps the order, but could delete a user's queue.
func (s *session) resize(window int) error {
	if !s.consumer.source.foreign() {
		if err := s.unsubscribe(); err != nil {
			return err
		}
		return s.subscribe(window)
	}
	oldTags, oldPumps := s.tags, s.pumps
	s.tags, s.pumps = nil, &sync.WaitGroup{}
	if err := s.subscribe(window); err != nil {
		return err
	}
	return s.cancel(oldTags, oldPumps)
}

// stall gives back what is waiting, and takes no more until a worker is free.
func (s *session) stall() error {
	c := s.consumer
	err := s.unsubscribe()
	c.givenBack.Add(1)
	for _, d := range c.buffer.Drain() {
		s.stash.Drop(&d.payload)
		s.ledger.settle(d.slot, toRelease)
	}
	c.pace.Reset()
	tasks.Poke(c.hungry)
	return err
}

func (s *session) subscribe(window int) error {
	src := s.consumer.source
	if src.Ordered {
		window = orderedWindow
	}
	if err := s.ch.Qos(window, 0, false); err != nil {
		return err
	}
	s.ledger.slack.Store(int64(window-s.consumer.pace.Concurrency()) * 3 / 4)
	for _, queue := range src.queues() {
		s.serial++
		tag := "reprise-" + strconv.Itoa(s.serial)
		deliveries, err := s.ch.Consume(queue, tag, src.NoAck, false, false, false, nil)
		if err != nil {
			return err
		}
		s.window, s.tags = window, append(s.tags, tag)
		s.pumps.Go(func() { s.pump(deliveries, queue != src.home) })
	}
	return nil
}

func (s *session) unsubscribe() error {
	tags := s.tags
	s.window, s.tags = 0, nil
	return s.cancel(tags, s.pumps)
}

// cancel returns once all that the broker had sent is in the buffer.
func (s *session) cancel(tags []string, pumps *sync.WaitGroup) error {
	for _, tag := range tags {
		if err := s.ch.Cancel(tag, false); err != nil {
			return err
		}
	}
	pumps.Wait()
	return nil
}

func (s *session) pump(deliveries <-chan amqp.Delivery, foreign bool) {
	c := s.consumer
	for raw := range deliveries {
		d := s.receive(raw)
		if foreign && d.Redelivered && !c.source.NoAck {
			// A user's queue may delete a message after a few more deliveries, or not count them at all.
			if d.open() {
				d.Retry(0, d.info)
			}
			continue
		}
		if c.source.Ordered {
			s.lineUp(d)
		} else {
			d.rest()
			c.buffer.Push(d)
		}
		tasks.Poke(s.arrived)
		if c.source.NoAck && !c.source.volatile {
			if held := c.buffer.Len(); held > floodMessages || held*len(raw.Body) > floodBytes {
				tasks.Poke(s.flooded)
			}
		}
	}
}

func (s *session) receive(raw amqp.Delivery) *delivery {
	d := &delivery{received: received{Delivery: raw}, session: s}
	if s.consumer.source.NoAck {
		d.slot = &slot{} // in no ledger, so settling it tells the broker nothing
	} else {
		d.slot = s.ledger.add(raw.DeliveryTag)
	}
	return d
}
