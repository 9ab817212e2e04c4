package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const (
	lockWait    = 30 * time.Second // for another operation to finish
	requeueWait = 5 * time.Second  // for the broker to take back what we held
	pageWait    = 2 * time.Second  // of silence, before asking whether the queue is empty

	maxPage      = 2000
	maxPageBytes = 16 << 20
)

// A scan reads a queue of dead letters once, from the head.
//
// AMQP cannot browse. So the scan holds every message that it has read
// unacknowledged, and at the end hands back those that were not removed. Held
// messages are invisible to others, so scans take turns through a lock.
type scan struct {
	transport   *Transport
	ch          *amqp.Channel
	queue       string
	lastingLock bool

	left     int // of those that were there at the start, how many are unread
	read     int
	removed  int
	pageSize int
	ahead    func() ([]*received, error) // waits for the page that is being read meanwhile
	kept     [][]uint64                  // for each page, the tags that were not removed
}

// startScan takes the lock. The caller must call finish.
func (t *Transport) startScan(ctx context.Context, group string) (*scan, error) {
	if err := checkShelf(group); err != nil {
		return nil, err
	}
	s := &scan{transport: t, queue: t.layout.deadQueue(group), left: -1, pageSize: 16}
	deadline := time.Now().Add(lockWait)
	err := backoff.Retry(func() error {
		ch, err := t.consuming.channel(ctx)
		if err == nil {
			s.ch, err = tasks.Obtain(ctx, t.tasks, func() (*amqp.Channel, error) { return ch, s.lock(ch, group) },
				func(ch *amqp.Channel) { _ = ch.Close() })
		}
		if interrupted(err) || errors.Is(err, bus.ErrBusy) && time.Now().Before(deadline) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(backoff.NewConstantBackOff(50*time.Millisecond), ctx))
	return s, err
}

// lock becomes the exclusive consumer of an empty queue, which lasts as long as
// the channel. On failure the channel is closed.
func (s *scan) lock(ch *amqp.Channel, group string) error {
	if _, err := ch.QueueDeclarePassive(s.queue, true, false, false, false, nil); err != nil {
		if replyCode(err) == amqp.NotFound {
			return fmt.Errorf("%w: %q", bus.ErrUnknownGroup, group)
		}
		return err
	}
	lock, mayDeclare := s.transport.layout.lockPlan(group).queues[0], !s.transport.config.NoDeclare
	var err error
	if mayDeclare && !s.lastingLock {
		_, err = ch.QueueDeclare(lock.name, true, true, false, false, lock.args)
	}
	if err == nil {
		_, err = ch.Consume(lock.name, "", false, true, false, false, nil)
	}
	switch code := replyCode(err); {
	case code == amqp.PreconditionFailed && !s.lastingLock, code == amqp.NotFound && mayDeclare:
		// Either Prepare made a lock that lasts, or the last holder's is being deleted.
		s.lastingLock = code == amqp.PreconditionFailed
		return bus.ErrBusy
	case code == amqp.AccessRefused && strings.Contains(err.Error(), "in exclusive use"):
		return bus.ErrBusy
	case err != nil:
		return err
	}
	// A holder that was killed loses the lock a moment before its messages come back.
	q, err := ch.QueueDeclarePassive(s.queue, true, false, false, false, nil)
	if err == nil && q.Consumers > 0 {
		_ = ch.Close()
		return bus.ErrBusy
	}
	return err
}

// next returns the next page, which is empty at the end. Each page is a new
// subscription, which keeps our memory flat though nothing is acknowledged. The one
// after it is read while the caller works.
func (s *scan) next(ctx context.Context) ([]*received, error) {
	if s.left == 0 {
		return nil, nil
	}
	ch, left, ahead := s.ch, s.left, s.ahead
	s.ahead = nil
	messages, err := tasks.Obtain(ctx, s.transport.tasks, func() ([]*received, error) {
		if left < 0 {
			return s.get(ch)
		}
		return ahead()
	}, nil)
	if err != nil {
		s.left = abandoned
		return nil, err
	}
	if len(messages) == 0 {
		s.left = 0
		return nil, nil
	}
	if left < 0 {
		left = 1 + int(messages[0].MessageCount)
	}
	largest := 1
	for _, r := range messages {
		largest = max(largest, len(r.Body))
	}
	s.left, s.read = max(left-len(messages), 0), s.read+len(messages)
	s.pageSize = max(1, min(8*s.pageSize, maxPage, maxPageBytes/largest))
	s.kept = append(s.kept, tagsOf(messages))
	if s.left > 0 {
		size, tag := min(s.pageSize, s.left), "page-"+strconv.Itoa(len(s.kept))
		ahead := sync.OnceValues(func() ([]*received, error) { return s.fetch(ch, tag, size) })
		s.ahead = ahead
		s.transport.tasks.Start(func() { _, _ = ahead() })
	}
	return messages, nil
}

// abandoned, as the number left, means that a request is still under way.
const abandoned = -2

// get takes one message, if there is one. It also tells how many follow, which a
// passive declare does not do reliably: a busy queue answers that with zero.
func (s *scan) get(ch *amqp.Channel) ([]*received, error) {
	raw, ok, err := ch.Get(s.queue, false)
	if !ok {
		return nil, err
	}
	return []*received{{Delivery: raw}}, nil
}

func (s *scan) fetch(ch *amqp.Channel, tag string, size int) ([]*received, error) {
	if err := ch.Qos(size, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := ch.Consume(s.queue, tag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	messages := make([]*received, 0, size)
	silence := time.NewTimer(pageWait)
	defer silence.Stop()
	for waiting := true; waiting && len(messages) < size; silence.Reset(pageWait) {
		select {
		case raw, ok := <-deliveries:
			if waiting = ok; ok {
				messages = append(messages, &received{Delivery: raw})
			}
		case <-silence.C:
			waiting = false
		}
	}
	if err := ch.Cancel(tag, false); err != nil {
		return nil, err
	}
	for raw := range deliveries {
		messages = append(messages, &received{Delivery: raw})
	}
	if len(messages) == 0 { // Purged, or just slow?
		return s.get(ch)
	}
	return messages, nil
}

// remove acknowledges those of the latest page's messages that are marked.
func (s *scan) remove(messages []*received, marked map[bus.Native]bool) error {
	kept := &s.kept[len(s.kept)-1]
	*kept = nil
	inOrder := 0 // how many one multiple ack can take: none, once anything is kept
	if s.removed == s.read-len(messages) {
		for inOrder < len(messages) && marked[messages[inOrder]] {
			inOrder++
		}
	}
	for i, r := range messages {
		if !marked[r] {
			*kept = append(*kept, r.DeliveryTag)
			continue
		}
		s.removed++
		if i+1 >= inOrder {
			if err := s.ch.Ack(r.DeliveryTag, i+1 == inOrder); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish hands back what was kept and lets go of the lock. It does so even if
// ctx has ended, but then does not wait.
func (s *scan) finish(ctx context.Context) error {
	return s.transport.tasks.Await(ctx, func() error {
		defer s.ch.Close() // Closing hands back whatever is left.
		if s.left == abandoned {
			return nil
		}
		if s.ahead != nil {
			unread, err := s.ahead()
			if err != nil {
				return err
			}
			s.kept = append(s.kept, tagsOf(unread))
		}
		if s.removed > 0 { // This goes through the queue's log, and so lets the last acks out.
			newer, err := s.get(s.ch)
			if err != nil {
				return err
			}
			s.kept = append(s.kept, tagsOf(newer))
		}
		return s.handBack()
	})
}

// handBack requeues the kept messages in order, and waits for the queue to show
// them. RabbitMQ 3.10 shuffles a nack of more than 32 messages, and any version
// merges nacks once 32 are under way, so they go in small bursts of small nacks.
func (s *scan) handBack() error {
	const perNack, perBurst = 32, 16
	var nacks [][]uint64
	for _, page := range s.kept {
		nacks = slices.AppendSeq(nacks, slices.Chunk(page, perNack))
	}
	for burst := range slices.Chunk(nacks, perBurst) {
		want, err := s.ready()
		for _, tags := range burst {
			want += len(tags)
			err = cmp.Or(err, s.ch.Nack(tags[len(tags)-1], true, true))
		}
		for have, deadline := 0, time.Now().Add(requeueWait); err == nil && have < want && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
			have, err = s.ready()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) ready() (int, error) {
	q, err := s.ch.QueueDeclarePassive(s.queue, true, false, false, false, nil)
	return q.Messages, err
}

func tagsOf(messages []*received) []uint64 {
	tags := make([]uint64, len(messages))
	for i, r := range messages {
		tags[i] = r.DeliveryTag
	}
	return tags
}
