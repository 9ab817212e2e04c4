package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// The window is reviewed soon after work begins, and then ever less often.
	firstReview = 5 * time.Millisecond
	lastReview  = 250 * time.Millisecond

	// A message that has waited this long for a worker is given back, with all
	// behind it. The smallest window is more patient: it is soon refilled anyway.
	stallTime        = 2 * time.Second
	patientStallTime = time.Minute
)

var errCancelled = errors.New("the broker cancelled the consumer; its queue was deleted or is unavailable")

// A session is the life of one channel of a consumer. Its deliveries can be
// settled only on that channel.
type session struct {
	consumer  *consumer
	ch        *amqp.Channel
	ledger    *ledger
	live      context.Context // ends with the session
	end       context.CancelFunc
	closed    chan *amqp.Error
	cancelled chan string
	arrived   chan struct{}

	// Only run, and openSession before it, use these.
	window int      // zero while not subscribed
	tags   []string // of the current subscriptions
	serial int
	pumps  sync.WaitGroup
}

// openSession declares the group, which may have been deleted, and subscribes.
func (c *consumer) openSession(ctx context.Context) (*session, error) {
	t := c.transport
	if err := t.topology.declareGroup(ctx, c.group); err != nil {
		return nil, err
	}
	ch, err := t.consuming.channel(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{
		consumer:  c,
		ch:        ch,
		ledger:    newLedger(),
		closed:    ch.NotifyClose(make(chan *amqp.Error, 1)),
		cancelled: ch.NotifyCancel(make(chan string, 8)),
		arrived:   make(chan struct{}, 1),
	}
	s.live, s.end = context.WithCancel(t.life)
	return obtain(ctx, t.tasks, func() (*session, error) {
		c.pace.Reset()
		err := s.subscribe(c.pace.Window())
		if err != nil {
			s.hangUp()
		}
		return s, err
	}, (*session).hangUp)
}

// run keeps the session going until it fails or ctx ends.
func (s *session) run(ctx context.Context) error {
	stopAcks := make(chan struct{})
	var acks sync.WaitGroup
	acks.Go(func() { s.ledger.answer(s.ch, stopAcks) })

	err := s.followPace(ctx)

	close(stopAcks)
	acks.Wait()
	s.hangUp()
	return err
}

// hangUp gives back everything unsettled and closes the channel. The broker may
// still be queueing our last acks, and drops them if the channel closes first;
// a cancel goes through the queue's log, and so lets them out.
func (s *session) hangUp() {
	s.end()
	_ = s.unsubscribe()
	_ = s.ch.Close() // If either fails, the channel is closed already.
	s.pumps.Wait()
	s.consumer.buffer.Drain()
}

// followPace reviews the window for as long as there is work, and sleeps otherwise.
func (s *session) followPace(ctx context.Context) error {
	interval := firstReview
	for {
		var review <-chan time.Time
		var arrived, hungry chan struct{}
		switch {
		case s.window == 0:
			hungry = s.consumer.hungry
		case interval == lastReview && s.ledger.len() == 0:
			arrived = s.arrived
		default:
			review = time.After(interval)
		}

		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.cancelled:
			if !s.ch.IsClosed() {
				return errCancelled
			}
			return cmp.Or(<-s.closed, amqp.ErrClosed)
		case reason := <-s.closed:
			return cmp.Or(reason, amqp.ErrClosed)
		case <-arrived:
			interval = firstReview
		case <-hungry:
			if s.consumer.waiting.Load() > 0 {
				err, interval = s.subscribe(s.consumer.pace.Window()), firstReview
			}
		case <-review:
			err, interval = s.review(), min(2*interval, lastReview)
		}
		if err != nil {
			return err
		}
	}
}

// review changes the window if it is far from what the handler's pace calls for.
// A quorum queue applies a prefetch only to new subscriptions.
func (s *session) review() error {
	c := s.consumer
	patience := stallTime
	if s.window == c.pace.Concurrency() {
		patience = patientStallTime
	}
	if oldest, ok := c.buffer.Peek(); ok && time.Since(oldest.arrived) > patience {
		return s.stall()
	}
	want := c.pace.Window()
	if 2*want < 3*s.window && 2*want > s.window {
		return nil
	}
	if err := s.unsubscribe(); err != nil {
		return err
	}
	return s.subscribe(want)
}

// stall gives back what is waiting, and takes no more until a worker is free.
func (s *session) stall() error {
	err := s.unsubscribe()
	for _, d := range s.consumer.buffer.Drain() {
		s.ledger.settle(d.slot, toRelease)
	}
	s.consumer.pace.Reset()
	poke(s.consumer.hungry)
	return err
}

func (s *session) subscribe(window int) error {
	if err := s.ch.Qos(window, 0, false); err != nil {
		return err
	}
	s.serial++
	tag := "reprise-" + strconv.Itoa(s.serial)
	deliveries, err := s.ch.Consume(s.consumer.queue, tag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	s.window, s.tags = window, append(s.tags, tag)
	s.pumps.Go(func() { s.pump(deliveries) })
	return nil
}

// unsubscribe returns once all that the broker had sent is in the buffer.
func (s *session) unsubscribe() error {
	for _, tag := range s.tags {
		if err := s.ch.Cancel(tag, false); err != nil {
			return err
		}
	}
	s.window, s.tags = 0, nil
	s.pumps.Wait()
	return nil
}

func (s *session) pump(deliveries <-chan amqp.Delivery) {
	for raw := range deliveries {
		d := &delivery{session: s, slot: s.ledger.add(raw.DeliveryTag), arrived: time.Now()}
		d.Delivery = raw
		s.consumer.buffer.Push(d)
		poke(s.arrived)
	}
}
