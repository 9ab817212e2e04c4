package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/keyed"
	"github.com/reprisebus/reprise/transports/internal/stash"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const (
	// The window is reviewed soon after work begins, and then ever less often.
	firstReview = 5 * time.Millisecond
	lastReview  = 250 * time.Millisecond
)

var errCancelled = errors.New("the broker cancelled the consumer; its queue was deleted or is unavailable")

// A session is the life of one channel of a consumer. Its deliveries can be
// settled only on that channel.
type session struct {
	consumer  *consumer
	ch        *amqp.Channel
	ledger    *ledger
	stash     stash.Stash
	failed    chan error
	live      context.Context // ends with the session
	end       context.CancelFunc
	closed    chan *amqp.Error
	cancelled chan string
	arrived   chan struct{}
	flooded   chan struct{} // without acks, the broker heeds no window

	// For an ordered group.
	lines   keyed.Lines[*delivery]
	inHand  atomic.Int64 // deliveries that workers hold, or whose successors are being stored
	retired atomic.Bool

	// Only run, and openSession before it, use these.
	window int      // zero while not subscribed
	tags   []string // of the current subscriptions
	serial int
	pumps  *sync.WaitGroup // of the current subscriptions
}

// openSession declares the group, which may have been deleted, and subscribes.
func (c *consumer) openSession(ctx context.Context) (*session, error) {
	t := c.transport
	if err := t.topology.declareGroup(ctx, c.source); err != nil {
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
		pumps:     &sync.WaitGroup{},
		closed:    ch.NotifyClose(make(chan *amqp.Error, 1)),
		cancelled: ch.NotifyCancel(make(chan string, 8)),
		failed:    make(chan error, 1),
		arrived:   make(chan struct{}, 1),
		flooded:   make(chan struct{}, 1),
	}
	s.live, s.end = context.WithCancel(t.life)
	return tasks.Obtain(ctx, t.tasks, func() (*session, error) {
		if c.pulls != nil {
			return s, nil
		}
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
	if s.consumer.source.Ordered {
		if s.ch.IsClosed() {
			s.end()
		}
		s.quiesce(ctx)
	}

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
	if src := s.consumer.source; src.Ordered {
		// Cancelling our subscription would let a standby overtake what we hold, so cancel a spare one.
		if _, err := s.ch.Consume(src.work, "spare", false, false, false, false, nil); err == nil {
			_ = s.ch.Cancel("spare", false)
		}
	} else {
		_ = s.unsubscribe()
	}
	_ = s.ch.Close() // If either fails, the channel is closed already.
	s.pumps.Wait()
	s.stash.Close()
	s.consumer.givenBack.Add(1)
	if !s.consumer.source.NoAck { // Without acks, ours are the only copies.
		s.consumer.buffer.Drain()
	}
}

// fail has run end the session.
func (s *session) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// followPace reviews the window for as long as there is work, and sleeps otherwise.
func (s *session) followPace(ctx context.Context) error {
	interval := firstReview
	for {
		var review <-chan time.Time
		var arrived, hungry chan struct{}
		switch {
		case s.consumer.pulls != nil:
		case s.window == 0:
			hungry = s.consumer.hungry
		case interval == lastReview && s.ledger.len()+s.consumer.buffer.Len() == 0:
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
		case err = <-s.failed:
		case answer := <-s.consumer.pulls:
			p := s.get()
			answer <- p
			err = p.err
		case <-s.flooded:
			err = s.unsubscribe()
			tasks.Poke(s.consumer.hungry)
		case <-arrived:
			interval = firstReview
		case <-hungry:
			if s.consumer.waiting.Load() > 0 && s.consumer.buffer.Len() < s.consumer.pace.Concurrency() {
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
