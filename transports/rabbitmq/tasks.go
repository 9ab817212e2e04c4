package rabbitmq

import (
	"context"
	"sync"

	"github.com/reprisebus/reprise/bus"
)

// tasks owns a set of goroutines or calls, so that a Close can wait for them.
type tasks struct {
	mu      sync.Mutex
	stopped bool
	running sync.WaitGroup
}

// enter counts the caller as a task until it calls leave. It fails after stop.
func (ts *tasks) enter() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if !ts.stopped {
		ts.running.Add(1)
	}
	return !ts.stopped
}

func (ts *tasks) leave() { ts.running.Done() }

// start runs f on a goroutine. It fails after stop.
func (ts *tasks) start(f func()) bool {
	if !ts.enter() {
		return false
	}
	go func() {
		defer ts.leave()
		f()
	}()
	return true
}

// stop admits no more tasks. The channel closes when those running have ended.
func (ts *tasks) stop() <-chan struct{} {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.stopped = true
	done := make(chan struct{})
	go func() {
		ts.running.Wait()
		close(done)
	}()
	return done
}

// await makes a request of the AMQP client, whose calls take no context. If ctx
// ends first, the request goes on until it is answered or its connection closes.
func (ts *tasks) await(ctx context.Context, request func() error) error {
	_, err := obtain(ctx, ts, func() (struct{}, error) { return struct{}{}, request() }, nil)
	return err
}

// obtain is await for a request with a result. One that comes too late is given
// to discard, which may be nil.
func obtain[T any](ctx context.Context, ts *tasks, request func() (T, error), discard func(T)) (result T, err error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer)
	started := ts.start(func() {
		result, err := request()
		select {
		case answered <- answer{result, err}:
		case <-ctx.Done():
			if err == nil && discard != nil {
				discard(result)
			}
		}
	})
	if !started {
		return result, bus.ErrClosed
	}
	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// wait waits for done, or for ctx to end.
func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
