package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const defaultBatches = 2

// A BatchHandler processes messages together. It returns one result for each, in
// the same order, or nil if all succeeded. Each result means what a
// [bus.Handler]'s does, so only the failed messages are retried.
//
// ctx has the earliest of the messages' deadlines. Each message's own context,
// for [bus.InfoFrom] and for publishing on its behalf, is msg.Context().
type BatchHandler func(ctx context.Context, msgs []*bus.Message) []error

// HandleBatch is [Router.Handle] for a handler that takes up to size messages, or
// those that have come within wait of the first. Middleware still runs once for
// each message. [Concurrency] counts batches here, and its default is 2.
func (r *Router) HandleBatch(group, pattern string, size int, wait time.Duration, handler BatchHandler, opts ...RouteOption) {
	rt := newRoute(r, group, pattern, slices.Concat([]RouteOption{Concurrency(defaultBatches)}, opts))
	switch {
	case size < 1 || size > maxConcurrency || wait < 0:
		rt.mistake = fmt.Errorf("batches of %d within %v: the size must be from 1 to %d, and the wait not negative", size, wait, maxConcurrency)
	case rt.concurrency > maxConcurrency/size:
		rt.mistake = fmt.Errorf("%d batches of %d at once are more than %d messages; lower the size or the concurrency", rt.concurrency, size, maxConcurrency)
	case handler != nil && rt.concurrency > 0:
		rt.handler = (&batcher{route: rt, handler: handler, size: size, wait: wait, slots: make(chan struct{}, rt.concurrency)}).handle
		rt.concurrency *= size
	}
	r.wire(func() { r.routes = append(r.routes, rt) })
}

// A batcher is an ordinary handler. Each message's worker joins the open batch
// and waits for its result, and the first to join runs the batch.
type batcher struct {
	route   *route
	handler BatchHandler
	size    int
	wait    time.Duration
	slots   chan struct{} // one for each running batch

	mu   sync.Mutex
	open *batch
}

type batch struct {
	msgs       []*bus.Message
	deadline   time.Time
	results    []error
	full, done chan struct{}
}

func (b *batcher) handle(ctx context.Context, msg *bus.Message) error {
	joined, position := b.join(ctx, msg)
	if position == 0 {
		b.lead(joined)
	}
	<-joined.done
	if joined.results == nil {
		return nil
	}
	return joined.results[position]
}

func (b *batcher) join(ctx context.Context, msg *bus.Message) (joined *batch, position int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = &batch{full: make(chan struct{}), done: make(chan struct{})}
	}
	joined = b.open
	joined.msgs = append(joined.msgs, msg)
	if deadline, ok := ctx.Deadline(); ok && (joined.deadline.IsZero() || deadline.Before(joined.deadline)) {
		joined.deadline = deadline
	}
	if len(joined.msgs) == b.size {
		close(joined.full)
		b.open = nil
	}
	return joined, len(joined.msgs) - 1
}

// lead lets the batch fill, also while it waits for a slot, and runs it.
func (b *batcher) lead(led *batch) {
	defer close(led.done)
	c := b.route.crew.Load()
	select {
	case <-led.full:
	case <-time.After(b.wait):
	case <-c.taking.Done(): // No more are coming.
	}
	b.slots <- struct{}{}
	defer func() { <-b.slots }()
	b.mu.Lock()
	if b.open == led {
		b.open = nil
	}
	b.mu.Unlock()

	ctx := c.handling
	if !led.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, led.deadline)
		defer cancel()
	}
	failure := errGoexit
	defer func() {
		if failure != nil {
			led.results = slices.Repeat([]error{failure}, len(led.msgs))
		}
	}()
	failure = b.route.guard(func(ctx context.Context, _ *bus.Message) error {
		led.results = b.handler(ctx, slices.Clone(led.msgs))
		if led.results != nil && len(led.results) != len(led.msgs) {
			return fmt.Errorf("%w: %d for %d messages", errResults, len(led.results), len(led.msgs))
		}
		return nil
	})(ctx, nil)
}

var errResults = errors.New("the batch handler returned the wrong number of results")
