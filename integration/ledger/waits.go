package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// AwaitFlow returns once a message published after the call has been handled.
func (s *Scene) AwaitFlow(ctx context.Context) error {
	issued := s.book.issued()
	for began := time.Now(); !s.book.handledFrom(issued); {
		if time.Since(began) > stuckAfter {
			return fmt.Errorf("no new message was handled for %v; %s", stuckAfter, s.book.describeOpen(issued))
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scene) awaitAccepted(ctx context.Context, n int) error {
	for s.book.acceptedSoFar() < n {
		if err := s.AwaitFlow(ctx); err != nil {
			return err
		}
	}
	return nil
}

// catchUp waits until the consumers have finished with the first n messages.
func (s *Scene) catchUp(ctx context.Context, n int, patience time.Duration) error {
	for s.book.issued() < n {
		if err := s.AwaitFlow(ctx); err != nil {
			return err
		}
	}
	ok, err := s.awaitNone(ctx, patience, auditEvery, func() int { return s.book.openBelow(n) })
	if err == nil && !ok {
		err = fmt.Errorf("%w after %v: %s", ErrMissing, patience, s.book.describeOpen(n))
	}
	return err
}

// settle waits until every accepted message is accounted for, or patience runs out.
func (s *Scene) settle(ctx context.Context) error {
	if _, err := s.awaitNone(ctx, s.config.Patience, time.Second, s.book.unsettled); err != nil {
		return err
	}
	return s.audit(ctx)
}

// awaitNone waits for a count to reach zero, for as long as it keeps falling. Whenever it has stood
// still for a while, the missing messages are looked for among the dead letters.
func (s *Scene) awaitNone(ctx context.Context, patience, while time.Duration, count func() int) (ok bool, err error) {
	last, fell, looked := count(), time.Now(), time.Now()
	for last > 0 {
		if time.Since(fell) > patience {
			return false, nil
		}
		if time.Since(looked) > while {
			_ = s.audit(ctx) // The bus may still be recovering. The last audit has to succeed.
			looked = time.Now()
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return false, err
		}
		if n := count(); n < last {
			last, fell, looked = n, time.Now(), time.Now()
		}
	}
	return true, nil
}

// audit copies the dead letters and the parked messages into the book.
func (s *Scene) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	found := map[string][]int{}
	for _, group := range []string{Group, bus.Parked} {
		for letter, err := range s.transport.DeadLetters(ctx, group) {
			if err != nil {
				return fmt.Errorf("list the dead letters of %s: %w", group, err)
			}
			found[group] = append(found[group], numberOf(letter.Message))
		}
	}
	s.book.audited(found[Group], found[bus.Parked])
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
