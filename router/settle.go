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

// deliver handles one delivery, unless its topic is outside the group's patterns.
func (rt *route) deliver(ctx context.Context, d bus.Delivery) {
	chain, info := rt.chain, d.Info()
	if rt.group.Takes(info.Topic) {
		info.StraySince = time.Time{}
	} else if chain = rt.strayChain; info.StraySince.IsZero() {
		info.StraySince = time.Now()
	}
	rt.settle(ctx, d, info, chain)
}

// settle runs a chain for one delivery and calls exactly one verb on it.
func (rt *route) settle(ctx context.Context, d bus.Delivery, info bus.Info, chain bus.Handler) {
	msg := d.Message()
	err := chain(bus.NewContext(ctx, info, msg), msg)

	switch verdict := bus.VerdictOf(err); verdict.Outcome {
	case bus.Succeeded:
		d.Ack()
	case bus.Failed: // decide leaves only ErrShutdown without a verdict.
		d.Release()
	case bus.Retried:
		next := info.WithFailure(err)
		next.Attempt++
		redeliver(d, verdict.Delay, next)
	case bus.Snoozed:
		redeliver(d, verdict.Delay, info)
	case bus.Paused:
		if rt.brake.pauseFor(verdict.Delay) {
			rt.router.logger.WarnContext(ctx, "reprise: route paused", "group", info.Group, "for", verdict.Delay, "error", err)
		}
		redeliver(d, verdict.Delay, info)
	default:
		rt.deadLetter(ctx, d, info, err)
	}
}

// decide gives a failure its last verdict, or returns [bus.ErrShutdown] in its place.
func decide(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	switch verdict := bus.VerdictOf(err); {
	case errors.Is(context.Cause(ctx), bus.ErrShutdown): // The failure may be shutdown's doing, so it is not held against the message.
		return bus.ErrShutdown
	case verdict.Delay > bus.MaxDelay:
		return bus.Permanent(fmt.Errorf("%w; after: %w", bus.CheckDelay(verdict.Delay), err))
	case verdict.Outcome == bus.Failed:
		return bus.Permanent(err)
	}
	return err
}

// decline stands in for the handler when a message came through a pattern that this
// version of the group does not have. During a deployment another version may want it.
func (rt *route) decline(ctx context.Context, _ *bus.Message) error {
	info := bus.InfoFrom(ctx)
	if time.Since(info.StraySince) < rt.router.strayGrace {
		return bus.Snooze(min(max(rt.router.strayGrace/strayOffers, time.Millisecond), bus.MaxDelay))
	}
	return fmt.Errorf("topic %q is outside the group's patterns %q", info.Topic, rt.group.Patterns)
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
