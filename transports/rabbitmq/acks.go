package rabbitmq

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const (
	// ackSpacing is the least time between two rounds of acks. The first after a
	// quiet spell goes at once.
	ackSpacing = time.Millisecond
	// maxPasses is how many rounds finished messages may wait behind an unfinished one.
	maxPasses = 25
)

// The states of a slot.
const (
	unsettled int32 = iota
	toAck
	toRelease
)

// A slot is the ledger's record of one delivery tag.
type slot struct {
	tag     uint64
	arrived time.Time
	state   atomic.Int32
}

// A ledger turns the outcomes on one channel into few acks: one multiple ack for
// all that have finished in order, and single ones for those behind a slow message.
type ledger struct {
	wake  chan struct{}
	slack atomic.Int64 // how many finished messages can wait without starving the workers

	mu     sync.Mutex
	passes int              // rounds since the oldest slot was answered
	slots  []*slot          // those not yet answered, by rising tag
	next   uint64           // the lowest tag not yet seen
	early  map[uint64]*slot // tags that arrived before a lower one, from another queue
}

func newLedger() *ledger {
	return &ledger{wake: make(chan struct{}, 1), next: 1, early: map[uint64]*slot{}}
}

// add records a delivery. Slots join in tag order with none left out, since a
// multiple ack would also cover a message that nobody has seen yet.
func (l *ledger) add(tag uint64) *slot {
	s := &slot{tag: tag, arrived: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if tag != l.next {
		l.early[tag] = s
		return s
	}
	for joining := s; joining != nil; joining = l.early[l.next] {
		delete(l.early, l.next)
		l.slots = append(l.slots, joining)
		l.next++
	}
	if l.next > tag+1 {
		tasks.Poke(l.wake)
	}
	return s
}

func (l *ledger) settle(s *slot, outcome int32) {
	s.state.Store(outcome)
	tasks.Poke(l.wake)
}

// len returns how many deliveries the broker is still waiting to hear about.
func (l *ledger) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.slots) + len(l.early)
}

// oldest returns when the first of them arrived.
func (l *ledger) oldest() (arrived time.Time, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.slots) == 0 {
		return arrived, false
	}
	return l.slots[0].arrived, true
}

// A round is what to tell the broker, in this order.
type round struct {
	release []uint64
	upTo    uint64 // one multiple ack; zero for none
	single  []uint64
}

// collect takes the next round. Finished messages behind an unfinished one wait a
// little, unless this is the last round, since one ack costs the broker as much as
// a multiple one.
func (l *ledger) collect(last bool) (r round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept, behind := l.slots[:0], 0
	for _, s := range l.slots {
		switch state := s.state.Load(); {
		case state == toRelease:
			r.release = append(r.release, s.tag)
		case state == toAck && len(kept) == 0:
			r.upTo, l.passes = s.tag, 0
		default:
			if kept = append(kept, s); state == toAck {
				behind++
			}
		}
	}
	clear(l.slots[len(kept):])
	l.slots = kept
	if behind == 0 {
		return r
	}
	if l.passes++; !last && l.passes <= maxPasses && behind <= int(l.slack.Load()) {
		tasks.Poke(l.wake)
		return r
	}
	l.slots = slices.DeleteFunc(l.slots, func(s *slot) bool {
		done := s.state.Load() == toAck
		if done {
			r.single = append(r.single, s.tag)
		}
		return done
	})
	return r
}

// send ignores errors: they mean that the channel has closed, and the broker
// delivers those messages again.
func (r round) send(ch amqp.Acknowledger) {
	for _, tag := range r.release {
		_ = ch.Nack(tag, false, true)
	}
	if r.upTo > 0 {
		_ = ch.Ack(r.upTo, true)
	}
	for _, tag := range r.single {
		_ = ch.Ack(tag, false)
	}
}

// answer sends rounds until stop is closed, and then a last one.
func (l *ledger) answer(ch amqp.Acknowledger, stop <-chan struct{}) {
	for {
		select {
		case <-l.wake:
			l.collect(false).send(ch)
			time.Sleep(ackSpacing)
		case <-stop:
			l.collect(true).send(ch)
			return
		}
	}
}
