package router

import (
	"context"
	"fmt"
	"sync"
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

func (rt *route) consume(ctx context.Context) (bus.Consumer, error) {
	return rt.router.transport.Consume(ctx, rt.group, bus.ConsumeOptions{Concurrency: rt.concurrency})
}

// serve handles the consumer's deliveries until ctx ends, drains, and closes it.
func (rt *route) serve(ctx context.Context, consumer bus.Consumer) error {
	defer rt.hangUp(ctx, consumer)

	c := &crew{route: rt, consumer: consumer}
	c.taking, c.stopTaking = context.WithCancelCause(ctx)
	c.handling, c.stopHandling = context.WithCancelCause(context.WithoutCancel(ctx))
	defer c.stopHandling(bus.ErrShutdown)

	c.hire()
	<-c.taking.Done()
	c.drain()
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The end of ctx is the request to stop.
	}
	return fmt.Errorf("group %q: %w", rt.group.Name, context.Cause(c.taking))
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

	workers    sync.WaitGroup
	size, idle atomic.Int32
}

// hire adds a worker if the concurrency allows one more.
func (c *crew) hire() {
	for size := c.size.Load(); int(size) < c.concurrency; size = c.size.Load() {
		if c.size.CompareAndSwap(size, size+1) {
			c.idle.Add(1)
			c.workers.Go(c.work)
			return
		}
	}
}

func (c *crew) work() {
	var held bus.Delivery
	defer func() {
		if held != nil { // The handler called runtime.Goexit, as t.Fatal does.
			c.deadLetter(c.handling, held, held.Info(), errGoexit)
			c.size.Add(-1)
			c.hire()
		}
	}()
	for c.taking.Err() == nil {
		delivery, err := c.consumer.Next(c.taking)
		if err != nil {
			c.stopTaking(err)
			return
		}
		if c.idle.Add(-1) == 0 {
			c.hire()
		}
		held = delivery
		c.deliver(c.handling, delivery)
		held = nil
		c.idle.Add(1)
	}
}

// drain waits for the workers. Past the grace period it cancels their handlers,
// and soon after it stops waiting: closing the consumer releases what they hold.
func (c *crew) drain() {
	done := make(chan struct{})
	go func() {
		c.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
		return
	case <-time.After(c.router.grace):
		c.stopHandling(bus.ErrShutdown)
	}
	select {
	case <-done:
	case <-time.After(unwindTime):
		c.router.logger.Warn("reprise: a handler ignored its cancelled context; its message will come again", "group", c.group.Name)
	}
}
