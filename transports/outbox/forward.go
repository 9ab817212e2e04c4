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

// sendsAtOnce is enough to keep a broker's confirms pipelined.
const sendsAtOnce = 256

// Run forwards messages until ctx ends, in order for each key. Any number of
// processes may run it on one store. Forwarding is at least once.
func (o *Outbox) Run(ctx context.Context) error {
	cfg := o.config
	r := router.New(o.store, router.Logger(cfg.Logger))
	f := &forwarder{config: cfg, events: notify.New(cfg.OnEvent, cfg.Logger)}
	f.outage = newOutage(cfg, r)
	r.Handle(cfg.Name, o.topic(), f.forward, router.Ordered(), router.Concurrency(sendsAtOnce), router.Use(
		middleware.Retry(cfg.Schedule,
			middleware.OnRetry(func(ctx context.Context, msg *bus.Message, err error, delay time.Duration) {
				f.refused(ctx, msg, Event{Err: err, NextTry: time.Now().Add(delay)})
			}),
			middleware.OnGiveUp(func(ctx context.Context, msg *bus.Message, err error) {
				f.refused(ctx, msg, Event{Err: err, Last: true})
			}),
		),
	))

	// These outlast ctx, since sends go on while the router drains.
	var background sync.WaitGroup
	defer background.Wait()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	go f.events.Deliver(life) // Nothing waits for a listener.
	if destination, ok := cfg.Destination.(*remote); ok {
		tried := make(chan struct{})
		background.Go(func() { destination.keepOpen(life, sync.OnceFunc(func() { close(tried) })) })
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
	background.Go(func() { f.outage.watch(life) })
	return r.Run(ctx)
}

type forwarder struct {
	config Config
	events *notify.Hook[Event]
	outage *outage
}

// forward returns a refusal for Retry to schedule. In an outage the route is paused,
// so a snooze of no length waits exactly as long as that does.
func (f *forwarder) forward(ctx context.Context, stored *bus.Message) error {
	round, done, admitted := f.outage.admit(ctx)
	if !admitted {
		return bus.Snooze(0)
	}
	defer done()

	out := unwrap(stored)
	reached, err := f.send(ctx, out)
	switch {
	case err == nil:
		if failures := f.outage.succeeded(round); failures > 0 {
			f.raise(out, Event{Failures: failures})
		}
		return nil
	case ctx.Err() != nil:
		return err
	case reached:
		f.outage.end(round)
		return err
	}
	f.raise(out, f.outage.failed(round, err))
	return bus.Snooze(0)
}

// send reports whether the destination was reached, whatever it answered.
func (f *forwarder) send(ctx context.Context, out bus.Outgoing) (reached bool, err error) {
	to, limit := f.config.Destination, f.config.SendTimeout
	if f.outage.ongoing() { // Every send that times out may yet arrive, as a duplicate.
		if err := ping(ctx, to, limit); err != nil {
			return false, err
		}
	}
	sending, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err = out.SendTo(sending, to); err == nil {
		return true, nil
	}
	return !unreachable(err) && ping(ctx, to, limit) == nil, err
}

func (f *forwarder) refused(ctx context.Context, stored *bus.Message, e Event) {
	e.Attempt, e.Failures = bus.InfoFrom(ctx).Attempt, f.outage.countRefusal()
	f.raise(unwrap(stored), e)
}

func (f *forwarder) raise(out bus.Outgoing, e Event) {
	e.Endpoint, e.Topic, e.Message = endpointOf(f.config.Destination), out.Topic, out.Messages[0]
	f.events.Raise(e)
}
