package middleware

import (
	"context"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Timeout cancels the handler's context after d. The handler has to heed it;
// the error that it then returns is retried like any other.
func Timeout(d time.Duration) bus.Middleware {
	return func(next bus.Handler) bus.Handler {
		return func(ctx context.Context, msg *bus.Message) error {
			limited, cancel := context.WithTimeout(ctx, d)
			defer cancel()
			err := next(limited, msg)
			if err != nil && limited.Err() != nil && ctx.Err() == nil {
				return fmt.Errorf("timed out after %v: %w", d, err)
			}
			return err
		}
	}
}
