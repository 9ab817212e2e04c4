package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A sender gets parcels confirmed, across lost connections and missing topology.
type sender struct {
	transport *Transport
	link      *link
	failures  atomic.Int64 // sends that failed in a row
	opening   chan struct{}

	mu    sync.Mutex
	lanes map[string]*lane // by exchange
}

func newSender(t *Transport, via *link) *sender {
	return &sender{transport: t, link: via, opening: make(chan struct{}, 1), lanes: map[string]*lane{}}
}

// send sets the fate of parcels that all go to one exchange, and through the
// given tiers. Those left unconfirmed by a lost connection are sent again, which
// is where duplicates come from.
func (s *sender) send(ctx context.Context, parcels []*parcel, tiers ...tier) {
	if len(parcels) == 0 {
		return
	}
	redeclared := false
	if again := s.try(ctx, parcels, tiers, &redeclared); len(again) > 0 {
		err := backoff.Retry(func() error {
			if again = s.try(ctx, again, tiers, &redeclared); len(again) > 0 {
				return errLaneClosed
			}
			return nil
		}, tasks.Pacing(ctx))
		failAll(again, err)
	}
	for _, p := range parcels {
		if p.err != nil && !errors.Is(p.err, bus.ErrUnroutable) {
			s.reportFailure(p.err)
			return
		}
	}
	s.failures.Store(0)
}

// try sends once, and returns the parcels that are worth sending again.
func (s *sender) try(ctx context.Context, parcels []*parcel, tiers []tier, redeclared *bool) []*parcel {
	t := s.transport
	l, err := s.prepare(ctx, parcels[0].address, tiers)
	if err != nil {
		failAll(parcels, err)
		if interrupted(err) {
			return parcels
		}
		return nil
	}
	l.send(ctx, t.tasks, parcels)

	lost := failedWith(parcels, errLaneClosed)
	if len(lost) == 0 {
		if returned := failedWith(parcels, bus.ErrUnroutable); len(returned) > 0 && len(tiers) > 0 && !*redeclared {
			*redeclared = true // The first tier has gone.
			t.topology.forget()
			return returned
		}
		return nil
	}
	reason := l.reason()
	switch {
	case !refused(reason):
		return lost
	case replyCode(reason) == amqp.NotFound && !*redeclared:
		*redeclared = true
		t.topology.forget()
		return lost
	}
	if limit, ok := payloadLimitIn(reason); ok {
		t.maxPayload.Store(int64(limit))
		for _, p := range lost {
			if len(p.Body) > limit {
				p.err = fmt.Errorf("payload is %w: %d bytes, and the broker's limit is %d", bus.ErrTooLarge, len(p.Body), limit)
			}
		}
		return failedWith(lost, errLaneClosed)
	}
	failAll(lost, reason)
	return nil
}

var payloadLimit = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

// payloadLimitIn finds the broker's limit in its refusal of a large message.
func payloadLimitIn(refusal error) (int, bool) {
	match := payloadLimit.FindStringSubmatch(refusal.Error())
	if match == nil {
		return 0, false
	}
	limit, err := strconv.Atoi(match[1])
	return limit, err == nil
}

// prepare declares what the parcels need, and returns the exchange's lane.
func (s *sender) prepare(ctx context.Context, to address, tiers []tier) (*lane, error) {
	exchange := to.exchange
	if err := s.transport.topology.ensure(ctx, tiers...); err != nil {
		return nil, err
	}
	if l := s.openLane(exchange); l != nil {
		return l, nil
	}
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, s.link.explain(ctx.Err())
	}
	if l := s.openLane(exchange); l != nil {
		return l, nil
	}
	if to.declare != nil {
		if err := s.transport.consuming.withChannel(ctx, to.declare); err != nil {
			return nil, fmt.Errorf("declare exchange %q: %w", exchange, err)
		}
	}
	ch, err := s.link.channel(ctx)
	if err != nil {
		return nil, err
	}
	return tasks.Obtain(ctx, s.transport.tasks, func() (*lane, error) {
		l, err := newLane(ch)
		if err == nil {
			s.mu.Lock()
			s.lanes[exchange] = l
			s.mu.Unlock()
		}
		return l, err
	}, nil)
}

func (s *sender) openLane(exchange string) *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lanes[exchange]; l != nil && !l.ch.IsClosed() {
		return l
	}
	return nil
}

func (s *sender) reportFailure(err error) {
	s.transport.events.raise(Event{
		Kind: SendFailed, Endpoint: s.link.endpoint(), Connection: s.link.role,
		Failures: int(s.failures.Add(1)), Err: err,
	})
}
