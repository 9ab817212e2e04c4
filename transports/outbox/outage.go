package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/reprisebus/reprise/router"
)

const (
	// pingInterval is how often a destination that is down is asked whether it is back.
	pingInterval = time.Second
	// stallProbe bounds the wait between probes of a destination that answers pings but
	// takes nothing, as in an alarm, since nothing else tells us when that ends.
	stallProbe = 30 * time.Second
)

// An outage pauses the forwarder's route while the destination is unreachable, and
// resumes it for one probe at a time.
//
// Sends that are under way when something changes report too late to matter. So each
// carries the round in which it was admitted, and only the current round's counts.
type outage struct {
	config  Config
	router  *router.Router
	probing chan struct{} // held by the probe
	began   chan struct{} // tells watch of a pause

	mu       sync.Mutex
	round    int
	probes   int // that have failed; zero when there is no outage
	failures int // in a row, refusals included
	paused   bool
	delay    time.Duration
	nextTry  time.Time
}

func newOutage(cfg Config, r *router.Router) *outage {
	return &outage{config: cfg, router: r, probing: make(chan struct{}, 1), began: make(chan struct{}, 1), delay: time.Second}
}

func (o *outage) state() (round int, ongoing, paused bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.round, o.probes > 0, o.paused
}

func (o *outage) ongoing() bool {
	_, ongoing, _ := o.state()
	return ongoing
}

// admit lets a send go ahead, unless the route has been paused. During an outage it
// admits one, as the probe, and the others wait to hear how that went.
func (o *outage) admit(ctx context.Context) (round int, done func(), ok bool) {
	if round, ongoing, _ := o.state(); !ongoing {
		return round, func() {}, true
	}
	select {
	case o.probing <- struct{}{}:
	case <-ctx.Done():
		return 0, nil, false
	}
	round, ongoing, paused := o.state()
	if ongoing && !paused {
		return round, func() { <-o.probing }, true
	}
	<-o.probing
	return round, func() {}, !paused
}

// failed pauses the route until the next probe, and describes the failure.
func (o *outage) failed(round int, err error) Event {
	o.mu.Lock()
	defer o.mu.Unlock()
	if round == o.round {
		o.round, o.probes, o.failures, o.paused = o.round+1, o.probes+1, o.failures+1, true
		if delay, ok := o.config.Schedule(o.probes); ok { // When it is spent, the last delay repeats.
			o.delay = max(delay, 10*time.Millisecond)
		}
		o.nextTry = time.Now().Add(o.delay)
		_ = o.router.Pause(o.config.Name) // The route exists.
		o.began <- struct{}{}
		o.config.Logger.Warn("reprise: outbox: the destination is unreachable",
			"endpoint", endpointOf(o.config.Destination), "failures", o.failures, "next_try", o.nextTry, "error", err)
	}
	return Event{Err: err, Outage: true, Attempt: max(o.probes, 1), Failures: o.failures, NextTry: o.nextTry}
}

// end records that the destination was reached.
func (o *outage) end(round int) (current bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if round == o.round && o.probes > 0 {
		o.probes = 0
		o.config.Logger.Info("reprise: outbox: the destination is back", "endpoint", endpointOf(o.config.Destination))
	}
	return round == o.round
}

// succeeded returns how many failures the success has ended.
func (o *outage) succeeded(round int) (failures int) {
	if !o.end(round) {
		return 0
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.probes == 0 {
		failures, o.failures = o.failures, 0
	}
	return failures
}

func (o *outage) countRefusal() (failures int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failures++
	return o.failures
}

// watch ends each pause, until ctx ends.
func (o *outage) watch(ctx context.Context) {
	for {
		select {
		case <-o.began:
		case <-ctx.Done():
			return
		}
		o.awaitProbe(ctx)
		o.mu.Lock()
		o.paused = false
		_ = o.router.Resume(o.config.Name) // The route exists.
		o.mu.Unlock()
	}
}

// awaitProbe returns when the next probe is due, or the destination answers again.
func (o *outage) awaitProbe(ctx context.Context) {
	o.mu.Lock()
	due := time.After(time.Until(o.nextTry))
	o.mu.Unlock()
	_, pingable := o.config.Destination.(pinger)
	for began, wasDown := time.Now(), false; ; {
		var again <-chan time.Time
		if pingable {
			down := ping(ctx, o.config.Destination, o.config.SendTimeout) != nil
			if !down && (wasDown || time.Since(began) >= stallProbe) {
				return
			}
			wasDown, again = down, time.After(pingInterval)
		}
		select {
		case <-again:
		case <-due:
			return
		case <-ctx.Done():
			return
		}
	}
}
