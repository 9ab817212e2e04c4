package routertest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing/synctest"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Limits bound one call of [Kit.RunUntilIdle] or [Kit.Advance]. Passing one fails the test.
type Limits struct {
	// Repeats is how often one message may reach one group. The default is 10,000.
	// It catches a handler that snoozes or retries forever.
	Repeats int
	// Deliveries is how many there may be in all. The default is 500,000. It catches
	// handlers that publish to each other forever.
	Deliveries int
	// Hang is how long RunUntilIdle waits for running handlers when nothing else
	// happens. The default is 24 hours of virtual time.
	Hang time.Duration
}

var defaultLimits = Limits{Repeats: 10_000, Deliveries: 500_000, Hang: 24 * time.Hour}

// century bounds a run, since virtual time overflows after 262 years.
const century = 100 * 365 * 24 * time.Hour

// RunUntilIdle lets time pass until no handler is running and no retry or
// scheduled message is still to come, and no longer. It does not wait for a route
// that was paused by hand, or for a goroutine that a handler left behind.
func (k *Kit) RunUntilIdle() {
	k.t.Helper()
	k.must(k.wire.start())
	k.must(k.wire.clock.runUntilIdle(k.Limits))
}

// Advance lets d pass, and handles what falls due up to and including its end.
// Advance(0) handles what is ready now.
func (k *Kit) Advance(d time.Duration) {
	k.t.Helper()
	k.must(k.wire.start())
	k.must(k.wire.clock.advance(d, k.Limits))
}

// Elapsed returns the virtual time since the test began.
func (k *Kit) Elapsed() time.Duration { return k.wire.timeline.now() }

// A clock lets deliveries through during a run, and knows when there is no more to do.
//
// It need not count the messages that wait. Once every goroutine is blocked, one
// can only be waiting for a running handler or for a due time: a handler's pause
// ends when the message that caused it falls due.
type clock struct {
	changed chan struct{} // a delivery was settled, or a limit passed

	mu      sync.Mutex
	run     *run          // nil between runs
	resumed chan struct{} // closed when the next run begins
	held    int           // deliveries in the router's hands
	lastDue time.Time
}

// A run is one call of RunUntilIdle or Advance.
type run struct {
	Limits
	deliveries int
	repeats    map[arrival]int
	err        error // the limit that was passed
}

// An arrival is one message at one group.
type arrival struct{ group, id string }

func newClock() *clock {
	return &clock{changed: make(chan struct{}, 1), resumed: make(chan struct{})}
}

func (c *clock) runUntilIdle(limits Limits) error {
	c.begin(limits)
	defer c.end()
	for began := time.Now(); ; {
		held, wait, err := c.await()
		switch {
		case err != nil || held == 0 && wait <= 0:
			return err
		case time.Since(began) > century:
			return errors.New("not idle after 100 years: does a handler snooze or reschedule forever? Test that with Advance")
		case wait > 0:
			c.sleep(wait)
		case !c.sleep(limits.Hang):
			return fmt.Errorf("a handler has not returned after %v; if it needs longer, raise Limits.Hang", limits.Hang)
		}
	}
}

func (c *clock) advance(d time.Duration, limits Limits) error {
	if d < 0 || d > century {
		return fmt.Errorf("cannot advance by %v; it must be from 0 to 100 years", d)
	}
	c.begin(limits)
	defer c.end()
	for end := time.Now().Add(d); ; c.sleep(time.Until(end)) {
		if _, _, err := c.await(); err != nil || !time.Now().Before(end) {
			return err
		}
	}
}

func (c *clock) begin(limits Limits) {
	synctest.Wait() // What the test has just done, such as pausing a route, takes effect first.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run = &run{Limits: limits, repeats: map[arrival]int{}}
	close(c.resumed)
	c.resumed = make(chan struct{})
}

func (c *clock) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run = nil
}

// await returns what is outstanding once nothing more can happen at this instant.
func (c *clock) await() (held int, untilLastDue time.Duration, err error) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held, time.Until(c.lastDue), c.run.err
}

// sleep waits up to d for a change, and reports whether there was one.
func (c *clock) sleep(d time.Duration) bool {
	select {
	case <-c.changed:
		return true
	case <-time.After(d):
		synctest.Wait() // A change at this very instant counts.
		return len(c.changed) > 0
	}
}

// admit holds a delivery back until a run has room for it. The limits are kept
// here because a loop with no delay never lets the test's goroutine look.
func (c *clock) admit(ctx context.Context, info bus.Info, id string) error {
	for ctx.Err() == nil {
		c.mu.Lock()
		admitted, resumed := c.run != nil && c.run.count(info, id), c.resumed
		if admitted {
			c.held++
		}
		c.mu.Unlock()
		if admitted {
			return nil
		}
		c.signal()
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// count reports whether one more delivery is within the limits.
func (r *run) count(info bus.Info, id string) bool {
	if r.err != nil {
		return false
	}
	key := arrival{info.Group, id}
	r.repeats[key]++
	r.deliveries++
	switch {
	case r.repeats[key] > r.Repeats:
		r.err = fmt.Errorf("message %s on %q has reached group %q %d times and is at attempt %d: "+
			"does its handler snooze, pause or retry forever? If it needs more, raise Limits.Repeats",
			id, info.Topic, info.Group, r.Repeats, info.Attempt)
	case r.deliveries > r.Deliveries:
		r.err = fmt.Errorf("not idle after %d deliveries, the latest on %q to group %q: "+
			"do handlers snooze or publish forever? If they need more, raise Limits.Deliveries",
			r.Deliveries, info.Topic, info.Group)
	}
	return r.err == nil
}

// settled is the other half of admit.
func (c *clock) settled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held--
	c.signal()
}

// expect notes that a message falls due after delay.
func (c *clock) expect(delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if due := time.Now().Add(delay); due.After(c.lastDue) {
		c.lastDue = due
	}
}

func (c *clock) signal() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}
