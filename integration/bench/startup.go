package main

import (
	"context"
	"time"
)

const idleTime = 2 * time.Second

// starting times a service's first start, which creates its groups, and a restart. It
// measures the idle service's CPU, and then does the work.
type starting struct{ flowing }

func (w starting) do(ctx context.Context, r *run) (sample, error) {
	r.waiting.Store(true)
	began := time.Now()
	first, err := r.subscribe(ctx, script{})
	if err != nil {
		return sample{}, err
	}
	firstStart := time.Since(began)
	if err := first.stop(); err != nil {
		return sample{}, err
	}

	began = time.Now()
	t, err := r.subscribe(ctx, script{})
	if err != nil {
		return sample{}, err
	}
	restart := time.Since(began)

	time.Sleep(idleTime / 2) // The start has its aftermath.
	before := readUsage()
	time.Sleep(idleTime)
	idle := readUsage().cpu - before.cpu
	r.waiting.Store(false)

	s, err := w.into(ctx, t)
	s.FirstStart, s.Restart, s.IdleCPU = millis(firstStart), millis(restart), 100*idle.Seconds()/idleTime.Seconds()
	return s, err
}
