package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A run is one contender doing one row's work once.
type run struct {
	client   client
	queue    queue
	messages int
	copies   int // how many groups take each message
	payload  []byte
	metadata map[string]string
	lead     int       // as in [shape]
	scratch  string    // a directory that lasts as long as the series
	profiler *profiler // nil unless the contender is Reprise

	progress atomic.Int64 // messages published and delivered so far
	waiting  atomic.Bool  // for something that makes no progress to see
	cleanups []func() error
}

// play makes one run, and undoes all that it set up.
func (s *series) play(ctx context.Context, row row, c contender) (_ sample, err error) {
	r := &run{messages: max(int(float64(row.messages)*cmp.Or(c.scale, 1)), 1), copies: 1, lead: row.lead, scratch: s.scratch}
	r.payload, r.metadata = row.contents()
	if c.role == subject {
		r.profiler = s.profiler
	}
	var watchdog sync.WaitGroup
	ctx, abort := context.WithCancelCause(ctx)
	watchdog.Go(func() { abort(r.watch(ctx, s.patience)) })
	defer watchdog.Wait()
	defer abort(nil) // after the cleanups, so that the consumer stops in good order
	defer func() {
		r.waiting.Store(true)
		for _, cleanup := range slices.Backward(r.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()

	if r.client, r.queue, err = c.open(ctx, r); err != nil {
		return sample{}, fmt.Errorf("open: %w", err)
	}
	return cmp.Or(c.work, row.work).do(ctx, r)
}

// atEnd registers a cleanup. They run in reverse order, off the clock.
func (r *run) atEnd(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

// watch returns an error when the run stalls, and nil when ctx ends.
func (r *run) watch(ctx context.Context, patience time.Duration) error {
	for {
		before := r.progress.Load()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patience):
		}
		if r.progress.Load() == before && !r.waiting.Load() {
			return fmt.Errorf("no progress for %v", patience)
		}
	}
}
