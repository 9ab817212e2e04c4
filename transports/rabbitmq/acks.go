package rabbitmq

import (
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ackSpacing is the least time between two rounds of acks. The first after a
// quiet spell goes at once.
const ackSpacing = time.Millisecond

// The states of a slot.
const (
	unsettled int32 = iota
	toAck
	toRelease
	overdue // to be acked, and already passed over once
)

// A slot is the ledger's record of one delivery tag.
type slot struct {
	tag   uint64
	state atomic.Int32
}

// A ledger turns the outcomes on one channel into few acks: one multiple ack for
// all that have finished in order, and single ones for those behind a slow message.
type ledger struct {
	wake chan struct{}

	mu    sync.Mutex
	slots []*slot          // those not yet answered, by rising tag
	next  uint64           // the lowest tag not yet seen
	early map[uint64]*slot // tags that arrived before a lower one, from another queue
}

func newLedger() *ledger {
	return &ledger{wake: make(chan struct{}, 1), next: 1, early: map[uint64]*slot{}}
}

// add records a delivery. Slots join in tag order with none left out, since a
// multiple ack would also cover a message that nobody has seen yet.
func (l *ledger) add(tag uint64) *slot {
	s := &slot{tag: tag}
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
		poke(l.wake)
	}
	return s
}

func (l *ledger) settle(s *slot, outcome int32) {
	s.state.Store(outcome)
	poke(l.wake)
}

// len returns how many deliveries the broker is still waiting to hear about.
func (l *ledger) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.slots) + len(l.early)
}

// A round is what to tell the broker, in this order.
type round struct {
	release []uint64
	upTo    uint64 // one multiple ack; zero for none
	single  []uint64
}

// collect takes the next round. A finished message behind an unfinished one is
// passed over once, unless this is the last round, in the hope that the gap closes.
func (l *ledger) collect(last bool) (r round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.slots[:0]
	for _, s := range l.slots {
		switch state := s.state.Load(); {
		case state == unsettled:
			kept = append(kept, s)
		case state == toRelease:
			r.release = append(r.release, s.tag)
		case len(kept) == 0:
			r.upTo = s.tag
		case state == overdue || last:
			r.single = append(r.single, s.tag)
		default:
			s.state.Store(overdue)
			kept = append(kept, s)
			poke(l.wake)
		}
	}
	clear(l.slots[len(kept):])
	l.slots = kept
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
