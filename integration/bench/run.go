package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const defaultPayload = 256

// A run is one contender doing one row's work once.
type run struct {
	client   client
	queue    queue
	messages int
	payload  []byte
	profiler *profiler // nil unless the contender is Reprise

	progress atomic.Int64 // messages published and delivered so far
	endless  atomic.Bool  // some message always fails, so the queue need not stay empty
	cleanups []func() error
}

// play makes one run, and undoes all that it set up.
func (s *series) play(ctx context.Context, row row, c contender) (_ sample, err error) {
	r := &run{messages: row.messages, payload: bytes.Repeat([]byte{'x'}, cmp.Or(row.payload, defaultPayload))}
	if c.role == subject {
		r.profiler = s.profiler
	}
	var watchdog sync.WaitGroup
	ctx, abort := context.WithCancelCause(ctx)
	watchdog.Go(func() { abort(r.watch(ctx, s.patience)) })
	defer watchdog.Wait()
	defer abort(nil) // after the cleanups, so that the consumer stops in good order
	defer func() {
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
		if r.progress.Load() == before {
			return fmt.Errorf("no progress for %v", patience)
		}
	}
}

// A sample is what one run measured. CPU and allocations are those of the whole
// process, which holds the client and not the server.
type sample struct {
	Millis     float64 `json:"ms"`
	Rate       float64 `json:"messagesPerSecond"`
	CPU        float64 `json:"cpuMicrosPerMessage"`
	Allocs     float64 `json:"allocsPerMessage"`
	Bytes      float64 `json:"bytesPerMessage"`
	LateMedian float64 `json:"lateMedianMs,omitzero"`
	LateP99    float64 `json:"lateP99Ms,omitzero"`
	FirstPeak  float64 `json:"firstHalfPeakMiB,omitzero"`
	SecondPeak float64 `json:"secondHalfPeakMiB,omitzero"`
}

// timed measures work, which starts on a clean heap.
func (r *run) timed(work func() error) (sample, error) {
	var before, after usage
	runtime.GC()
	err := r.profiler.during(func() error {
		before = readUsage()
		defer func() { after = readUsage() }()
		return work()
	})
	elapsed, n := after.at.Sub(before.at), float64(r.messages)
	return sample{
		Millis: millis(elapsed),
		Rate:   n / elapsed.Seconds(),
		CPU:    float64((after.cpu - before.cpu).Microseconds()) / n,
		Allocs: float64(after.allocs-before.allocs) / n,
		Bytes:  float64(after.bytes-before.bytes) / n,
	}, err
}

type usage struct {
	at            time.Time
	cpu           time.Duration
	allocs, bytes uint64
}

func readUsage() usage {
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self) // It fails only on bad arguments.
	return usage{time.Now(), time.Duration(self.Utime.Nano() + self.Stime.Nano()), heap.Mallocs, heap.TotalAlloc}
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
