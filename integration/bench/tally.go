package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A script says what the handler does with the message of each number.
type script struct {
	work     func(number int)     // nil does nothing
	failures func(number int) int // how many attempts fail; nil means none
}

// always is the failures of a message that never succeeds. Its run waits only for
// its first attempt.
const always = math.MaxInt

var errScripted = errors.New("this attempt was meant to fail")

// A tally is a run's handler. It checks that each message comes intact, and
// exactly as often as the script calls for.
type tally struct {
	*run
	script
	stop func() error // stops the consumer; later calls do nothing more

	attempts []atomic.Int32 // by number and copy
	missing  atomic.Int64
	complete chan struct{}
	fault    atomic.Pointer[error] // the first
}

// subscribe starts the contender's consumer.
func (r *run) subscribe(ctx context.Context, s script) (*tally, error) {
	t := &tally{run: r, script: s, attempts: make([]atomic.Int32, r.messages*r.copies), complete: make(chan struct{})}
	t.missing.Store(int64(len(t.attempts)))
	stop, err := r.client.consume(ctx, t.handle)
	if err != nil {
		return nil, fmt.Errorf("consume: %w", err)
	}
	t.stop = sync.OnceValue(stop)
	r.atEnd(func() error { return errors.Join(t.stop(), t.firstFault()) })
	return t, nil
}

func (t *tally) handle(msg message) error {
	t.progress.Add(1)
	number, ok := t.number(msg)
	if !ok {
		t.fail(fmt.Errorf("message %q is not one that was published", msg.id))
		return nil
	}
	if t.work != nil {
		t.work(number)
	}
	attempt, failures := int(t.attempts[number*t.copies+msg.copy].Add(1)), 0
	if t.failures != nil {
		failures = t.failures(number)
	}
	switch {
	case attempt-1 > failures:
		t.fail(fmt.Errorf("message %d came again after it had succeeded", number))
	case attempt-1 == failures, attempt == 1 && failures == always:
		if t.missing.Add(-1) == 0 {
			close(t.complete)
		}
	}
	if attempt <= failures {
		return errScripted
	}
	return nil
}

func (t *tally) fail(err error) { t.fault.CompareAndSwap(nil, &err) }

func (t *tally) firstFault() error {
	if fault := t.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// settled waits until every message has arrived and its ack has taken effect.
func (t *tally) settled(ctx context.Context) error {
	select {
	case <-t.complete:
		return t.queue.settle(ctx, t.stop)
	case <-ctx.Done():
		return fmt.Errorf("%d of %d messages never arrived: %w", t.missing.Load(), len(t.attempts), context.Cause(ctx))
	}
}

// awaitAcks asks a backend until it has no message outstanding.
func awaitAcks(ctx context.Context, outstanding func(context.Context) (int, error)) error {
	for {
		left, err := outstanding(ctx)
		if err != nil || left == 0 {
			return err
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%d messages were never acknowledged: %w", left, context.Cause(ctx))
		}
	}
}
