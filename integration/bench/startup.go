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
	first, firstStart, err := r.start(ctx)
	if err != nil {
		return sample{}, err
	}
	if err := first.stop(); err != nil {
		return sample{}, err
	}
	t, restart, err := r.start(ctx)
	if err != nil {
		return sample{}, err
	}

	time.Sleep(idleTime / 2) // The start has its aftermath.
	before := readUsage()
	time.Sleep(idleTime)
	idle := readUsage().cpu - before.cpu
	r.waiting.Store(false)

	s, err := w.into(ctx, t)
	s.FirstStart, s.Restart, s.IdleCPU = millis(firstStart), millis(restart), 100*idle.Seconds()/idleTime.Seconds()
	return s, err
}

// start takes the time from opening a new transport until its router is running.
func (r *run) start(ctx context.Context) (t *tally, took time.Duration, err error) {
	c := r.client.(*repriseClient)
	if err := c.transport.Close(ctx); err != nil {
		return nil, 0, err
	}
	began := time.Now()
	if c.transport, err = r.open(ctx, c.url); err == nil {
		c.publisher = c.transport
		t, err = r.subscribe(ctx, script{})
	}
	return t, time.Since(began), err
}
