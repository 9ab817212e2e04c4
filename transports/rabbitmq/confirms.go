package rabbitmq

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A lane has at most laneBytes unconfirmed. Each message counts as at least
// leastWeight, which also bounds their number.
const (
	laneBytes   = 32 << 20
	leastWeight = 8 << 10
)

// ErrRefused means that the broker would not store a message, usually because a
// queue is full or has lost its quorum. Other queues may have taken it.
var ErrRefused = errors.New("the broker refused the message; a queue may be full or unavailable")

// errLaneClosed is the fate of a parcel whose channel closed before its confirm.
var errLaneClosed = errors.New("the channel closed before the broker confirmed the message")

// An address is where a parcel goes.
type address struct {
	exchange, key string
	declare       func(*amqp.Channel) error // creates the exchange, if that is the user's
}

// A parcel is one message on its way to the broker.
type parcel struct {
	address
	amqp.Publishing

	confirm *amqp.DeferredConfirmation
	err     error // nil once it is stored
}

func (p *parcel) weight() int64 { return int64(min(max(len(p.Body), leastWeight), laneBytes)) }

// A lane is a channel in confirm mode, on which all senders to one exchange
// pipeline their messages. Exchanges do not share a lane because the broker
// answers a missing or forbidden one by closing the channel.
type lane struct {
	ch      *amqp.Channel
	room    *semaphore.Weighted
	returns chan amqp.Return // has space for every message in flight, so the client never drops one
	reason  func() error     // waits for the channel to close and says why

	mu       sync.Mutex
	returned []amqp.Return // read from returns, and not yet claimed
}

func newLane(ch *amqp.Channel) (*lane, error) {
	l := &lane{
		ch:      ch,
		room:    semaphore.NewWeighted(laneBytes),
		returns: ch.NotifyReturn(make(chan amqp.Return, laneBytes/leastWeight)),
		reason:  closeReason(ch),
	}
	return l, ch.Confirm(false)
}

// closeReason returns a function that waits for ch to close and says why.
func closeReason(ch *amqp.Channel) func() error {
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	return sync.OnceValue(func() error {
		if reason := <-closed; reason != nil {
			return reason
		}
		return amqp.ErrClosed
	})
}

// send publishes the parcels in order and sets the fate of each.
func (l *lane) send(ctx context.Context, background *tasks.Group, parcels []*parcel) {
	sent, done := 0, 0
	for done < len(parcels) {
		// A sender waits for room only when it holds none, or two could deadlock.
		switch {
		case sent < len(parcels) && ctx.Err() == nil && l.room.TryAcquire(parcels[sent].weight()):
			l.publish(parcels[sent])
			sent++
		case sent == done:
			if err := l.room.Acquire(ctx, parcels[sent].weight()); err != nil {
				failAll(parcels[sent:], err)
				return
			}
			l.publish(parcels[sent])
			sent++
		case parcels[done].confirm == nil || tasks.Wait(ctx, parcels[done].confirm.Done()) == nil:
			l.finish(parcels[done])
			done++
		default:
			l.abandon(background, parcels[done:sent])
			failAll(parcels[done:], ctx.Err())
			return
		}
	}
}

// publish does not block, because the socket does not.
func (l *lane) publish(p *parcel) {
	p.confirm, p.err = l.ch.PublishWithDeferredConfirm(p.exchange, p.key, true, false, p.Publishing)
}

// finish reads the fate of a parcel whose confirm has come, and frees its room.
func (l *lane) finish(p *parcel) {
	switch {
	case p.confirm == nil:
		p.err = errLaneClosed
	case l.claimReturn(p):
		p.err = bus.ErrUnroutable
	case p.confirm.Acked():
	case l.ch.IsClosed():
		p.err = errLaneClosed
	default:
		p.err = ErrRefused
	}
	l.room.Release(p.weight())
}

// abandon finishes, in the background, the parcels whose sender has stopped
// waiting. A return left unclaimed could be taken for a later message's.
func (l *lane) abandon(background *tasks.Group, parcels []*parcel) {
	copies := make([]parcel, len(parcels))
	for i, p := range parcels {
		copies[i] = *p
		copies[i].Body, copies[i].Headers = bytes.Clone(p.Body), maps.Clone(p.Headers)
	}
	background.Start(func() {
		for i := range copies {
			if copies[i].confirm != nil {
				copies[i].confirm.Wait()
			}
			l.finish(&copies[i])
		}
	})
}

// claimReturn reports whether the broker returned the parcel. A return precedes
// its confirm, so it is already in the buffer. It carries no sequence number,
// but two messages that cannot be told apart may as well swap fates.
func (l *lane) claimReturn(p *parcel) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.returns) > 0 {
		l.returned = append(l.returned, <-l.returns)
	}
	for i := range l.returned {
		if p.cameBackAs(&l.returned[i]) {
			l.returned[i] = l.returned[0]
			l.returned[0], l.returned = amqp.Return{}, l.returned[1:]
			return true
		}
	}
	return false
}

func (p *parcel) cameBackAs(r *amqp.Return) bool {
	if p.key != r.RoutingKey || p.MessageId != r.MessageId || len(p.Body) != len(r.Body) {
		return false
	}
	for name, value := range p.Headers {
		if text, ok := value.(string); ok && r.Headers[name] != text {
			return false
		}
	}
	return bytes.Equal(p.Body, r.Body)
}

func failAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		p.err = err
	}
}

// failedWith returns the parcels whose fate was err.
func failedWith(parcels []*parcel, err error) []*parcel {
	if !slices.ContainsFunc(parcels, func(p *parcel) bool { return p.err != nil }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(parcels), func(p *parcel) bool { return !errors.Is(p.err, err) })
}
