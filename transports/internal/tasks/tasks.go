// Package tasks gives a transport's goroutines an owner, and paces their retries.
package tasks

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reprisebus/reprise/bus"
)

// A Group owns a set of goroutines or calls, so that a Close can wait for them.
type Group struct {
	mu      sync.Mutex
	stopped bool
	running sync.WaitGroup
}

// Enter counts the caller as a task until it calls Leave. It fails after Stop.
func (g *Group) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.stopped {
		g.running.Add(1)
	}
	return !g.stopped
}

// Leave ends what Enter began.
func (g *Group) Leave() { g.running.Done() }

// Start runs f on a goroutine. It fails after Stop.
func (g *Group) Start(f func()) bool {
	if !g.Enter() {
		return false
	}
	go func() {
		defer g.Leave()
		f()
	}()
	return true
}

// Stop admits no more tasks. The channel closes when those running have ended.
func (g *Group) Stop() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	done := make(chan struct{})
	go func() {
		g.running.Wait()
		close(done)
	}()
	return done
}

// Await makes a request that takes no context. If ctx
// ends first, the request goes on until it is answered or its connection closes.
func (g *Group) Await(ctx context.Context, request func() error) error {
	_, err := Obtain(ctx, g, func() (struct{}, error) { return struct{}{}, request() }, nil)
	return err
}

// Obtain is Await for a request with a result. One that comes too late is given
// to discard, which may be nil.
func Obtain[T any](ctx context.Context, g *Group, request func() (T, error), discard func(T)) (result T, err error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer)
	started := g.Start(func() {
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

// Wait waits for done, or for ctx to end.
func Wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Pacing spaces the attempts at something that has failed.
func Pacing(ctx context.Context) backoff.BackOffContext {
	return backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMultiplier(2),
		backoff.WithMaxInterval(2*time.Second),
		backoff.WithMaxElapsedTime(0),
	), ctx)
}

// Poke leaves a token in a channel with room for one.
func Poke(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
