package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/internal/notify"
)

const (
	// sendsAtOnce is enough to keep a broker's confirms pipelined.
	sendsAtOnce = 256
	// listenerGrace is how long Run waits for a listener to hear the last events.
	listenerGrace = time.Second
)

// Run forwards messages until ctx ends, in order for each key. Any number of
// processes may run it on one store. Forwarding is at least once.
func (o *Outbox) Run(ctx context.Context) error {
	cfg := o.config
	events, stopListening := listen(cfg)
	defer stopListening()

	// The background outlasts ctx, since sends go on while the router drains.
	var background sync.WaitGroup
	defer background.Wait()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	if r, ok := cfg.Destination.(*remote); ok {
		cfg.Destination = r.dial(ctx, life, &background)
	}

	r := router.New(o.store, router.Logger(cfg.Logger))
	f := &forwarder{config: cfg, breaker: newBreaker(cfg, r, events)}
	r.Use(middleware.Retry(cfg.Schedule, middleware.OnRetry(f.willRetry), middleware.OnGiveUp(f.gaveUp)))
	r.Handle(cfg.Name, o.topic(), f.forward, router.Ordered(), router.Concurrency(sendsAtOnce))
	background.Go(func() { f.breaker.watch(life) })
	return r.Run(ctx)
}

// listen passes events to the config's listener until stop is called.
func listen(cfg Config) (events *notify.Hook[Event], stop func()) {
	events = notify.New(cfg.OnEvent, cfg.Logger)
	ctx, cancel := context.WithCancel(context.Background())
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		events.Deliver(ctx)
	}()
	return events, func() {
		cancel()
		select {
		case <-heard:
		case <-time.After(listenerGrace):
		}
	}
}

type forwarder struct {
	config  Config
	breaker *breaker
}

// forward returns a refusal for Retry to schedule. In an outage the route is paused,
// so a snooze of no length waits exactly as long as that does.
func (f *forwarder) forward(ctx context.Context, stored *bus.Message) error {
	turn, admitted := f.breaker.admit(ctx)
	if !admitted {
		return bus.Snooze(0)
	}
	defer f.breaker.leave(turn)

	out := unwrap(stored)
	result, err := f.send(ctx, out, turn.probe)
	switch {
	case result == accepted:
		f.breaker.accepted(turn, eventOf(out, nil))
		return nil
	case ctx.Err() != nil: // Shutdown cut it off, which says nothing about the destination.
		return err
	case result == refused:
		f.breaker.answered(turn)
		return err
	default:
		f.breaker.trip(turn, result, eventOf(out, err))
		return bus.Snooze(0)
	}
}

// A result is what became of a send. The last two are outages.
type result int

const (
	accepted     result = iota
	refused             // the destination is well, and will not have this message
	unanswered          // the send timed out or was cut off
	disconnected        // the destination fails its ping
)

func (f *forwarder) send(ctx context.Context, out bus.Outgoing, probe bool) (result, error) {
	to, limit := f.config.Destination, f.config.SendTimeout
	if probe { // Ask first: every send that times out may yet arrive, as a duplicate.
		if err := ping(ctx, to, limit); err != nil {
			return disconnected, err
		}
	}
	sending, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch err := out.SendTo(sending, to); {
	case err == nil:
		return accepted, nil
	case unreachable(err) || sending.Err() != nil:
		return unanswered, err
	case ping(ctx, to, limit) != nil:
		return disconnected, err
	default:
		return refused, err
	}
}

func (f *forwarder) willRetry(ctx context.Context, stored *bus.Message, err error, delay time.Duration) {
	e := eventOf(unwrap(stored), err)
	e.Attempt, e.NextTry = bus.InfoFrom(ctx).Attempt, time.Now().Add(delay)
	f.breaker.refused(e)
}

func (f *forwarder) gaveUp(ctx context.Context, stored *bus.Message, err error) {
	e := eventOf(unwrap(stored), err)
	e.Attempt, e.Last = bus.InfoFrom(ctx).Attempt, true
	f.breaker.refused(e)
}

func eventOf(out bus.Outgoing, err error) Event {
	return Event{Topic: out.Topic, Message: out.Messages[0], Err: err}
}
