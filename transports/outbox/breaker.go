package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/reprisebus/reprise/router"
	"github.com/reprisebus/reprise/transports/internal/notify"
)

const (
	// pingInterval is how often a destination that is down is asked whether it is back,
	// and pingTime how long it has to answer.
	pingInterval = time.Second
	pingTime     = 3 * time.Second
	// stallProbe bounds the wait between probes of a destination that answers pings but
	// takes nothing, as in an alarm, since nothing else tells us when that ends.
	stallProbe = 30 * time.Second
	// minPause keeps a schedule without delays from spinning.
	minPause = 10 * time.Millisecond
)

// A breaker pauses the forwarder's route during an outage, and resumes it for one
// probe at a time. It raises events under its lock, so they come in the order counted.
type breaker struct {
	config  Config
	router  *router.Router
	events  *notify.Hook[Event]
	probing chan struct{} // held by the probe
	pauses  chan pause    // for watch; there is one at a time

	mu       sync.Mutex
	round    int // how often it has tripped
	probes   int // that have failed; zero when there is no outage
	failures int // in a row, refusals included
	paused   bool
	delay    time.Duration
	nextTry  time.Time
}

// A turn is leave to send. Sends that are under way when the breaker trips report
// too late to matter, so only a turn of the current round counts.
type turn struct {
	round int
	probe bool
}

type pause struct {
	until time.Time
	cause result
}

func newBreaker(cfg Config, r *router.Router, events *notify.Hook[Event]) *breaker {
	return &breaker{
		config:  cfg,
		router:  r,
		events:  events,
		probing: make(chan struct{}, 1),
		pauses:  make(chan pause, 1),
		delay:   time.Second, // for a schedule with no retries
	}
}

// admit lets a send go ahead, unless the route has been paused. During an outage it
// admits one, as the probe, and the others wait to hear how that went.
func (b *breaker) admit(ctx context.Context) (turn, bool) {
	if t, _ := b.nextTurn(); !t.probe {
		return t, true
	}
	select {
	case b.probing <- struct{}{}:
	case <-ctx.Done():
		return turn{}, false
	}
	t, paused := b.nextTurn()
	if paused || !t.probe {
		<-b.probing
	}
	return t, !paused
}

func (b *breaker) nextTurn() (t turn, paused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return turn{b.round, b.probes > 0}, b.paused
}

// leave ends an admitted turn.
func (b *breaker) leave(t turn) {
	if t.probe {
		<-b.probing
	}
}

// trip reports an outage, and pauses the route until the next probe.
func (b *breaker) trip(t turn, cause result, e Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.round == b.round {
		b.round++
		b.probes++
		b.failures++
		if delay, ok := b.config.Schedule(b.probes); ok { // When it is spent, the last delay repeats.
			b.delay = max(delay, minPause)
		}
		b.paused, b.nextTry = true, time.Now().Add(b.delay)
		_ = b.router.Pause(b.config.Name) // The route exists.
		b.pauses <- pause{b.nextTry, cause}
		b.config.Logger.Warn("reprise: outbox: the destination is unreachable",
			"endpoint", endpointOf(b.config.Destination), "failures", b.failures, "next_try", b.nextTry, "error", e.Err)
	}
	e.Outage, e.Attempt, e.NextTry = true, max(b.probes, 1), b.nextTry
	b.raise(e)
}

// answered ends the outage, if t was its probe. A refusal is an answer too.
func (b *breaker) answered(t turn) {
	if !t.probe {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probes = 0
	b.config.Logger.Info("reprise: outbox: the destination is back", "endpoint", endpointOf(b.config.Destination))
}

// accepted reports a recovery, if there were failures to recover from.
func (b *breaker) accepted(t turn, e Event) {
	b.answered(t)
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.round == b.round && b.failures > 0 {
		b.raise(e)
		b.failures = 0
	}
}

// refused reports a refusal, which pauses nothing.
func (b *breaker) refused(e Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures++
	b.raise(e)
}

func (b *breaker) raise(e Event) {
	e.Endpoint, e.Failures = endpointOf(b.config.Destination), b.failures
	b.events.Raise(e)
}

// watch ends each pause, until ctx ends.
func (b *breaker) watch(ctx context.Context) {
	for {
		select {
		case p := <-b.pauses:
			b.sitOut(ctx, p)
			b.resume()
		case <-ctx.Done():
			return
		}
	}
}

// sitOut returns when the next probe is due, or the destination answers again.
func (b *breaker) sitOut(ctx context.Context, p pause) {
	ctx, cancel := context.WithDeadline(ctx, p.until)
	defer cancel()
	if _, ok := b.config.Destination.(pinger); !ok {
		<-ctx.Done()
		return
	}
	began, wasDown := time.Now(), p.cause == disconnected
	for {
		select {
		case <-time.After(pingInterval):
		case <-ctx.Done():
			return
		}
		if ping(ctx, b.config.Destination, pingTime) != nil {
			wasDown = true
		} else if wasDown || time.Since(began) >= stallProbe {
			return
		}
	}
}

func (b *breaker) resume() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = false
	_ = b.router.Resume(b.config.Name) // The route exists.
}
