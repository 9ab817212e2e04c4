package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/fates"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// A transport has at most this much unconfirmed. Each message counts as at least its share.
const (
	inFlightBytes    = 16 << 20
	inFlightMessages = 2048
)

var noResending = []jetstream.PublishOpt{jetstream.WithRetryAttempts(0)}

// A parcel is one message on its way to a stream.
type parcel struct {
	*nats.Msg
	key string // its ordering key
	err error  // nil once it is stored
}

func (p *parcel) weight() int64 {
	return int64(min(max(len(p.Data), inFlightBytes/inFlightMessages), inFlightBytes))
}

// Publish implements [bus.Publisher]. It returns once the stream has confirmed every message.
func (t *Transport) Publish(ctx context.Context, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, 0, topic, msgs, func(ctx context.Context) []*parcel {
		subject := t.layout.topic(topic)
		parcels := wrap(msgs, func(msg *bus.Message) *nats.Msg { return encode(subject, msg) })
		t.send(ctx, parcels)
		for i, p := range parcels {
			if !errors.Is(p.err, bus.ErrUnroutable) || t.config.Unroutable == bus.RefuseUnroutable {
				continue
			}
			if p.err = nil; t.config.Unroutable == bus.ParkUnroutable {
				p.err = t.store(ctx, t.parked(msgs[i], bus.Info{Topic: topic}))
			}
		}
		return parcels
	})
}

// PublishAfter implements [bus.Publisher].
func (t *Transport) PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*bus.Message) error {
	return t.publish(ctx, delay, topic, msgs, func(ctx context.Context) []*parcel {
		info := bus.Info{Topic: topic, Attempt: 1, Due: time.Now().Add(max(delay, 0))}
		parcels := wrap(msgs, func(msg *bus.Message) *nats.Msg { return t.delayed(seal(t.layout.topic(topic), msg, info), delay) })
		t.send(ctx, parcels)
		return parcels
	})
}

func wrap(msgs []*bus.Message, encode func(*bus.Message) *nats.Msg) []*parcel {
	parcels, together := make([]*parcel, len(msgs)), make([]parcel, len(msgs))
	for i, msg := range msgs {
		parcels[i], together[i] = &together[i], parcel{Msg: encode(msg), key: bus.KeyOf(msg)}
	}
	return parcels
}

// delayed readdresses a message so that it reaches its subject after a delay, by way of the mover.
func (t *Transport) delayed(m *nats.Msg, delay time.Duration) *nats.Msg {
	m.Header[headerTo], m.Subject = []string{m.Subject}, t.layout.due()
	if delay > 0 {
		m.Subject = t.layout.wait(nuid.Next()) // A subject holds one schedule.
		m.Header["Nats-Schedule"] = []string{"@at " + time.Now().Add(delay).UTC().Format(time.RFC3339Nano)}
		m.Header["Nats-Schedule-Target"] = []string{t.layout.due()}
	}
	return m
}

func (t *Transport) parked(msg *bus.Message, info bus.Info) *nats.Msg {
	return seal(t.layout.dead(bus.Parked), msg, info.WithFailure(bus.ErrUnroutable))
}

func (t *Transport) publish(ctx context.Context, delay time.Duration, topic string, msgs []*bus.Message, send func(context.Context) []*parcel) error {
	return t.call(ctx, func(ctx context.Context) error {
		if err := bus.CheckPublish(delay, topic, msgs, t.payloadLimit); err != nil {
			return err
		}
		return fates.Gather(topic, send(ctx), func(p *parcel) error { return t.explain(p.err) })
	})
}

func (t *Transport) store(ctx context.Context, m *nats.Msg) error {
	p := &parcel{Msg: m}
	t.send(ctx, []*parcel{p})
	return p.err
}

// send sets the fate of each parcel. No message ID goes with them: the server would
// take a retry or a replay for a duplicate, and drop it.
func (t *Transport) send(ctx context.Context, parcels []*parcel) {
	for len(parcels) > 0 {
		n := burst(parcels)
		if t.sendBurst(ctx, parcels[:n]); ctx.Err() != nil {
			failAll(parcels[n:], ctx.Err())
			return
		}
		parcels = parcels[n:]
	}
}

// burst returns how many parcels can be in flight together. Two of one key cannot,
// since during an election the second could be stored and the first not.
func burst(parcels []*parcel) (n int) {
	var keys map[string]bool
	for weight := int64(0); n < len(parcels); n++ {
		p := parcels[n]
		if weight += p.weight(); n > 0 && weight > inFlightBytes/2 || keys[p.key] {
			break
		}
		if p.key != "" && len(parcels) > 1 {
			if keys == nil {
				keys = map[string]bool{}
			}
			keys[p.key] = true
		}
	}
	return n
}

func (t *Transport) sendBurst(ctx context.Context, parcels []*parcel) {
	var weight int64
	for _, p := range parcels {
		weight += p.weight()
	}
	if err := t.inFlight.Acquire(ctx, weight); err != nil {
		failAll(parcels, err)
		return
	}
	defer t.inFlight.Release(weight)
	if parcels = t.try(ctx, parcels); len(parcels) == 0 {
		return
	}
	outage := parcels[0].err
	err := backoff.Retry(func() error {
		if t.closing.Err() != nil {
			return backoff.Permanent(bus.ErrClosed)
		}
		if errors.Is(outage, jetstream.ErrNoStreamResponse) { // The stream may be gone, and its consumers with it.
			t.routes.forget()
			_ = t.persist(ctx, t.createStreams) // If this fails, so does the next try.
		}
		if parcels = t.try(ctx, parcels); len(parcels) == 0 {
			return nil
		}
		outage = parcels[0].err
		return outage
	}, tasks.Pacing(ctx))
	if err != nil {
		failAll(parcels, fmt.Errorf("%w while JetStream was unavailable: %s", err, outage.Error()))
	}
}

// try sends once, and returns the parcels that are worth sending again.
func (t *Transport) try(ctx context.Context, parcels []*parcel) (again []*parcel) {
	futures := make([]jetstream.PubAckFuture, len(parcels))
	var routeErr error
	for i, p := range parcels {
		if i == 0 || p.Subject != parcels[i-1].Subject {
			routeErr = t.checkRoute(ctx, p.Subject)
		}
		if p.err = routeErr; p.err == nil {
			// The client sets the reply subject, and must not resend once the caller has its payload back.
			futures[i], p.err = t.js.PublishMsgAsync(&nats.Msg{Subject: p.Subject, Header: p.Header, Data: p.Data}, noResending...)
			routeErr = p.err // The rest must not overtake it.
		}
	}
	for i, p := range parcels {
		if p.err == nil {
			select {
			case <-futures[i].Ok():
			case p.err = <-futures[i].Err():
			case <-ctx.Done():
				p.err = ctx.Err()
			case <-t.life.Done():
				p.err = bus.ErrClosed
			}
		}
		if errors.Is(p.err, nats.ErrMaxPayload) {
			p.err = fmt.Errorf("message is %w: the server's max_payload is %d", bus.ErrTooLarge, t.conn.MaxPayload())
		} else if p.err != nil && ctx.Err() == nil && transient(p.err) {
			again = append(again, p)
		}
	}
	return again
}

// checkRoute fails if the main stream would discard a message to the subject.
func (t *Transport) checkRoute(ctx context.Context, subject string) error {
	if !t.layout.inMainStream(subject) {
		return nil
	}
	taken, err := t.routes.taken(ctx, subject)
	if err == nil && !taken {
		return bus.ErrUnroutable
	}
	return err
}

func failAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		p.err = err
	}
}
