package middleware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	// duplicateWait is how long a duplicate is put off while the first is running,
	// and any message while the store is failing.
	duplicateWait = time.Second
	// releaseTime is how long the store gets to record an outcome.
	releaseTime = 10 * time.Second
)

// The answers of a [SeenStore] that will not give a claim.
var (
	ErrSeen    = errors.New("the message has been handled")
	ErrClaimed = errors.New("the message is being handled")
)

// A SeenStore remembers which messages each group has handled. One that processes
// share must let a claim lapse when its holder has died.
type SeenStore interface {
	// Claim reserves a message for the caller, or fails with [ErrSeen] or [ErrClaimed].
	Claim(ctx context.Context, group, id string) error
	// Release ends a claim. If the message was handled it is seen from now on;
	// otherwise it may be claimed again.
	Release(ctx context.Context, group, id string, handled bool) error
}

// Deduplicate acknowledges, without calling the handler, a message whose ID the
// group has already handled. Only success counts, so retries and replays run.
//
// A duplicate that arrives while the first is running is snoozed until that has
// ended. If the store fails, the route pauses. A crash between the handler's work
// and the store's record still lets a duplicate through.
func Deduplicate(store SeenStore) bus.Middleware {
	if store == nil {
		return nil // The router reports it as a wiring mistake.
	}
	return func(next bus.Handler) bus.Handler {
		return func(ctx context.Context, msg *bus.Message) error {
			group, id := bus.InfoFrom(ctx).Group, msg.UUID
			switch err := store.Claim(ctx, group, id); {
			case errors.Is(err, ErrSeen):
				return nil
			case errors.Is(err, ErrClaimed):
				return bus.Snooze(duplicateWait)
			case err != nil:
				return bus.Pause(fmt.Errorf("deduplicate: %w", err), duplicateWait)
			}
			handled := false
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTime)
				defer cancel()
				if err := store.Release(ctx, group, id, handled); err != nil { // Failing now would repeat the work.
					slog.WarnContext(ctx, "reprise: deduplicate: the outcome was not recorded", "group", group, "id", id, "error", err)
				}
			}()
			err := next(ctx, msg)
			handled = err == nil
			return err
		}
	}
}
