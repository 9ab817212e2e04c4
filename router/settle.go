package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// strayOffers is how many times a stray message is offered within its grace.
const strayOffers = 30

var errGoexit = errors.New("the handler ended its goroutine without returning")

// deliver runs the chain for one delivery and calls exactly one verb on it.
func (rt *route) deliver(ctx context.Context, d bus.Delivery) {
	info := d.Info()
	if !rt.group.Takes(info.Topic) {
		rt.decline(ctx, d, info)
		return
	}
	info.StraySince = time.Time{}

	msg := d.Message()
	err := rt.chain(bus.NewContext(ctx, info, msg), msg)

	switch verdict := bus.VerdictOf(err); {
	case verdict.Outcome == bus.Succeeded:
		d.Ack()
	case ctx.Err() != nil: // The failure may be shutdown's doing, so it is not held against the message.
		d.Release()
	case verdict.Delay > bus.MaxDelay:
		rt.deadLetter(ctx, d, info, fmt.Errorf("%w; after: %w", bus.CheckDelay(verdict.Delay), err))
	case verdict.Outcome == bus.Retried:
		next := info.WithFailure(err)
		next.Attempt++
		redeliver(d, verdict.Delay, next)
	case verdict.Outcome == bus.Snoozed:
		redeliver(d, verdict.Delay, info)
	case verdict.Outcome == bus.Paused:
		if rt.brake.pauseFor(verdict.Delay) {
			rt.router.logger.WarnContext(ctx, "reprise: route paused", "group", info.Group, "for", verdict.Delay, "error", err)
		}
		redeliver(d, verdict.Delay, info)
	default:
		rt.deadLetter(ctx, d, info, err)
	}
}

// decline deals with a message that came through a pattern this version of the
// group does not have. During a deployment another version may want it.
func (rt *route) decline(ctx context.Context, d bus.Delivery, info bus.Info) {
	if info.StraySince.IsZero() {
		info.StraySince = time.Now()
	}
	if time.Since(info.StraySince) < rt.router.strayGrace {
		redeliver(d, max(rt.router.strayGrace/strayOffers, time.Millisecond), info)
		return
	}
	rt.deadLetter(ctx, d, info, fmt.Errorf("topic %q is outside the group's patterns %q", info.Topic, rt.group.Patterns))
}

func redeliver(d bus.Delivery, delay time.Duration, next bus.Info) {
	next.Due = time.Now().Add(delay)
	d.Retry(delay, next)
}

func (rt *route) deadLetter(ctx context.Context, d bus.Delivery, info bus.Info, cause error) {
	rt.router.logger.ErrorContext(ctx, "reprise: dead letter",
		"group", info.Group, "topic", info.Topic, "id", d.Message().UUID, "attempt", info.Attempt, "error", cause)
	d.DeadLetter(info.WithFailure(cause))
}
