package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Log writes one record for each attempt: a failure at level Warn, and anything
// else at Debug. Wherever it is listed, the router puts it [bus.Outermost], so the
// record has the retry's delay. It never logs a payload. A nil logger means [slog.Default].
func Log(logger *slog.Logger) bus.Middleware {
	logger = cmp.Or(logger, slog.Default())
	log := func(next bus.Handler) bus.Handler {
		return func(ctx context.Context, msg *bus.Message) error {
			id, correlation, began := msg.UUID, msg.Metadata[CorrelationID], time.Now()
			err := next(ctx, msg)

			verdict := bus.VerdictOf(err)
			level, text := slog.LevelWarn, "attempt failed"
			switch verdict.Outcome {
			case bus.Succeeded:
				level, text = slog.LevelDebug, "handled"
			case bus.Snoozed, bus.Paused:
				level, text = slog.LevelDebug, "snoozed"
			}
			if !logger.Enabled(ctx, level) {
				return err
			}
			info := bus.InfoFrom(ctx)
			attrs := []slog.Attr{
				slog.String("group", info.Group), slog.String("topic", info.Topic), slog.String("id", id),
				slog.Int("attempt", info.Attempt), slog.Duration("took", time.Since(began)),
			}
			if correlation != "" {
				attrs = append(attrs, slog.String(CorrelationID, correlation))
			}
			if err != nil {
				attrs = append(attrs, slog.String("error", err.Error()))
			}
			if verdict.Delay > 0 {
				attrs = append(attrs, slog.Duration("again_in", verdict.Delay))
			}
			logger.LogAttrs(ctx, level, text, attrs...)
			return err
		}
	}
	return func(next bus.Handler) bus.Handler { return bus.Outermost.Wrap(log, next) }
}
