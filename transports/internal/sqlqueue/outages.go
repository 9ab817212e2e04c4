package sqlqueue

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

// attemptTime bounds one use of the database, since a link can go silent.
const attemptTime = 30 * time.Second

// attempt uses the database once, and keeps track of whether it is unavailable.
func (t *Transport) attempt(ctx context.Context, use func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	err := use(limited)
	switch {
	case err == nil:
		t.outage.Store(nil)
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil || t.db.Transient(err):
		t.outage.Store(&err)
		return outageError{err}
	}
	return err
}

type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// persist waits out an outage, until ctx ends or the transport is closed.
func (t *Transport) persist(ctx context.Context, use func(context.Context) error) error {
	return backoff.Retry(func() error {
		err := t.attempt(ctx, use)
		if _, outage := errors.AsType[outageError](err); !outage {
			return backoff.Permanent(err)
		}
		if t.closing.Err() != nil {
			return backoff.Permanent(bus.ErrClosed)
		}
		return err
	}, tasks.Pacing(ctx))
}

// insist is for background work, which has nobody to report to. It tries until it
// succeeds or ctx ends, whatever the failure, and logs the 1st, 2nd, 4th and so on.
func (t *Transport) insist(ctx context.Context, what string, use func(context.Context) error) (succeeded bool) {
	failures := 0
	return nil == backoff.Retry(func() error {
		err := t.attempt(ctx, use)
		if err == nil || ctx.Err() != nil {
			return backoff.Permanent(err)
		}
		if failures++; failures&(failures-1) == 0 {
			t.config.Logger.Warn("reprise: "+t.dialect.Name+": could not "+what+"; trying again", "failures", failures, "error", err)
		}
		return err
	}, tasks.Pacing(ctx))
}
