package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprisebus/reprise/bus"
)

// A workload is what a row asks of each contender. It fails unless every message
// is accounted for.
type workload interface {
	do(ctx context.Context, r *run) (sample, error)
}

// publishing times the storing of messages that nobody consumes.
type publishing struct{ goroutines, batch int }

func (p publishing) do(ctx context.Context, r *run) (sample, error) {
	s, err := r.timed(func() error { return p.send(ctx, r) })
	if err != nil {
		return s, err
	}
	return s, r.expectHeld(ctx)
}

// send publishes all the run's messages.
func (p publishing) send(ctx context.Context, r *run) error {
	var claimed atomic.Int64
	publishers, ctx := errgroup.WithContext(ctx)
	for range p.goroutines {
		publishers.Go(func() error {
			batch := make([]message, 0, p.batch)
			for {
				first := int(claimed.Add(int64(p.batch))) - p.batch
				if first >= r.messages {
					return nil
				}
				batch = batch[:min(p.batch, r.messages-first)]
				for i := range batch {
					batch[i] = r.message(first + i)
				}
				if err := r.client.publish(ctx, batch); err != nil {
					return fmt.Errorf("publish: %w", err)
				}
				r.progress.Add(1)
			}
		})
	}
	return publishers.Wait()
}

func (r *run) expectHeld(ctx context.Context) error {
	held, err := r.queue.held(ctx)
	if err == nil && held != r.messages {
		return fmt.Errorf("%d messages were published, but the queue holds %d", r.messages, held)
	}
	return err
}

// flowing times messages from their publisher to an empty handler that is
// already waiting for them.
type flowing struct{ publishing }

func (f flowing) do(ctx context.Context, r *run) (sample, error) {
	t, err := r.subscribe(ctx, script{})
	if err != nil {
		return sample{}, err
	}
	return f.into(ctx, t)
}

func (f flowing) into(ctx context.Context, t *tally) (sample, error) {
	return t.timed(func() error {
		if err := f.send(ctx, t.run); err != nil {
			return err
		}
		return t.settled(ctx)
	})
}

// consuming times the handling of a backlog.
type consuming struct {
	pause     func(number int) time.Duration // how long the handler takes; may be nil
	failures  func(number int) int
	prefilled bool // the queue is opened with the backlog in it
}

// fill makes a backlog.
func (r *run) fill(ctx context.Context) error {
	return publishing{goroutines: 2, batch: min(500, 16<<20/len(r.payload))}.send(ctx, r)
}

func (c consuming) do(ctx context.Context, r *run) (sample, error) {
	if !c.prefilled {
		if err := r.fill(ctx); err != nil {
			return sample{}, err
		}
	}
	// Handlers are held until the clock starts, which leaves subscribing off it.
	// What is prefetched meanwhile is a head start, so a row needs many times as
	// many messages as any contender's window.
	held, release := context.WithCancel(ctx)
	defer release()
	released := held.Done()
	t, err := r.subscribe(ctx, script{failures: c.failures, work: func(number int) {
		if <-released; c.pause != nil {
			time.Sleep(c.pause(number))
		}
	}})
	if err != nil {
		return sample{}, err
	}
	return r.timed(func() error {
		release()
		return t.settled(ctx)
	})
}

// retrying times the storing of a retry for every message, and then counts those that wait.
type retrying struct{}

func (retrying) do(ctx context.Context, r *run) (sample, error) {
	s, err := consuming{failures: func(int) int { return always }}.do(ctx, r)
	if err != nil {
		return s, err
	}
	status, err := r.client.(*repriseClient).transport.(bus.Inspector).Status(ctx)
	waiting := 0
	for _, place := range status.Delayed {
		waiting += place.Count
	}
	if err == nil && waiting != r.messages {
		err = fmt.Errorf("%d messages failed, but %d retries are waiting", r.messages, waiting)
	}
	return s, err
}
