package router

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	// unwindTime is how long handlers get to return once their context is cancelled.
	unwindTime = time.Second
	// settleTime is how long a consumer gets to store the last outcomes.
	settleTime = 5 * time.Second
)

func (rt *route) consume(ctx context.Context, how fetching) (bus.Consumer, error) {
	return rt.router.transport.Consume(ctx, rt.group, bus.ConsumeOptions{Concurrency: rt.concurrency, Pull: how == pull})
}

// serve handles deliveries until ctx ends. A paused route has no consumer, so
// nothing waits in its buffer. A temporary one keeps it, or its queue would expire.
func (rt *route) serve(ctx context.Context, consumer bus.Consumer) error {
	for {
		err := rt.work(ctx, consumer)
		for errors.Is(err, errPaused) && rt.group.Temporary && rt.brake.await(ctx) == nil {
			err = rt.work(ctx, consumer)
		}
		rt.hangUp(ctx, consumer)
		if errors.Is(err, errPaused) {
			if err = rt.brake.await(ctx); err == nil {
				consumer, err = rt.consume(ctx, push)
			}
			if err == nil {
				continue
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
}

// work handles deliveries until ctx ends, the route is paused, or the consumer
// fails or runs empty. Then it drains.
func (rt *route) work(ctx context.Context, consumer bus.Consumer) error {
	c := &crew{route: rt, consumer: consumer, gone: make(chan struct{})}
	c.taking, c.stopTaking = context.WithCancelCause(ctx)
	defer c.stopTaking(nil)
	c.handling, c.stopHandling = context.WithCancelCause(context.WithoutCancel(ctx))
	defer c.stopHandling(bus.ErrShutdown)

	rt.crew.Store(c)
	rt.brake.guard(c.stopTaking)

	c.hire()
	select {
	case <-c.gone:
	case <-c.taking.Done():
		if errors.Is(context.Cause(c.taking), errPaused) { // A pause sets running handlers no deadline.
			select {
			case <-c.gone:
			case <-ctx.Done():
			}
		}
		c.drain()
	}
	if err := context.Cause(c.taking); err != nil {
		return fmt.Errorf("group %q: %w", rt.group.Name, err)
	}
	return nil
}

func (rt *route) hangUp(ctx context.Context, consumer bus.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTime)
	defer cancel()
	if err := consumer.Close(ctx); err != nil {
		rt.router.logger.WarnContext(ctx, "reprise: some outcomes were not stored; those messages will come again",
			"group", rt.group.Name, "error", err)
	}
}

// A crew is the workers of one route. It grows on demand up to the route's
// concurrency, so an idle route costs one goroutine.
type crew struct {
	*route
	consumer bus.Consumer

	taking, handling         context.Context // the second outlives the first by the grace period
	stopTaking, stopHandling context.CancelCauseFunc

	size, idle atomic.Int32
	gone       chan struct{} // closed by the last worker to leave
}

// hire adds a worker if the concurrency allows one more.
func (c *crew) hire() {
	for size := c.size.Load(); int(size) < c.concurrency; size = c.size.Load() {
		if c.size.CompareAndSwap(size, size+1) {
			c.idle.Add(1)
			go c.labour()
			return
		}
	}
}

func (c *crew) labour() {
	var held bus.Delivery
	defer func() {
		if held != nil { // The handler called runtime.Goexit, as t.Fatal does.
			c.deadLetter(c.handling, held, held.Info(), errGoexit)
			c.idle.Add(1)
			go c.labour()
			return
		}
		c.idle.Add(-1)
		if c.size.Add(-1) == 0 {
			close(c.gone)
		}
	}()
	for c.taking.Err() == nil {
		delivery, err := c.consumer.Next(c.taking)
		if err != nil {
			if !errors.Is(err, bus.ErrEmpty) {
				c.stopTaking(err)
			}
			return
		}
		if c.idle.Add(-1) == 0 {
			c.hire()
		}
		held = delivery
		c.handle(delivery)
		held = nil
		c.idle.Add(1)
	}
}

func (c *crew) handle(d bus.Delivery) {
	if suspect, ok := d.(bus.Suspect); ok {
		c.try(c.taking, c.handling, suspect)
		return
	}
	c.router.dock.enter()
	defer c.router.dock.leave()
	c.deliver(c.handling, d)
}

// drain waits for the workers. Past the grace period it cancels their handlers,
// and soon after it stops waiting: closing the consumer releases what they hold.
func (c *crew) drain() {
	select {
	case <-c.gone:
		return
	case <-time.After(c.router.grace):
		c.stopHandling(bus.ErrShutdown)
	}
	select {
	case <-c.gone:
	case <-time.After(unwindTime):
		c.router.logger.Warn("reprise: a handler ignored its cancelled context; its message will come again", "group", c.group.Name)
	}
}
