package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// clockTick is how early a server's clock may let a message out.
const clockTick = time.Millisecond

// A scheduler is a client that can delay a message.
type scheduler interface {
	publishAfter(ctx context.Context, delay time.Duration, msg message) error
}

// scheduling measures how late messages with random delays arrive, counted from
// the call that published them. One that comes early fails the run. With no
// delays, that is the latency from publish to handler.
type scheduling struct {
	perSecond         int
	shortest, longest time.Duration
	// warmUp holds the delays of extra messages that go first and are not measured,
	// so that whatever is made on first use exists.
	warmUp []time.Duration
}

func (w scheduling) do(ctx context.Context, r *run) (sample, error) {
	r.messages += len(w.warmUp)
	epoch := time.Now()
	due, late := make([]atomic.Int64, r.messages), make([]atomic.Int64, r.messages)
	send := func(number int, delay time.Duration) error {
		due[number].Store(int64(time.Since(epoch) + delay))
		if delay == 0 {
			return r.client.publish(ctx, []message{r.message(number)})
		}
		return r.client.(scheduler).publishAfter(ctx, delay, r.message(number))
	}
	t, err := r.subscribe(ctx, script{work: func(number int) {
		late[number].Store(int64(time.Since(epoch)) - due[number].Load())
	}})
	if err != nil {
		return sample{}, err
	}
	for number, delay := range w.warmUp {
		if err := send(number, delay); err != nil {
			return sample{}, fmt.Errorf("warm up: %w", err)
		}
	}
	s, err := r.timed(func() error {
		if err := w.pace(ctx, r, send); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
		return t.settled(ctx)
	})
	if err != nil {
		return s, err
	}
	return withLateness(s, late[len(w.warmUp):])
}

// pace sends each message at its time, however slow the ones before it are.
func (w scheduling) pace(ctx context.Context, r *run, send func(number int, delay time.Duration) error) error {
	random := rand.New(rand.NewPCG(1, 1)) // the same delays for every contender
	sends, ctx := errgroup.WithContext(ctx)
	next := time.Now()
	for number := len(w.warmUp); number < r.messages && ctx.Err() == nil; number++ {
		time.Sleep(time.Until(next))
		next = next.Add(time.Second / time.Duration(w.perSecond))
		delay := w.shortest + time.Duration(random.Int64N(int64(w.longest-w.shortest)+1))
		sends.Go(func() error { return send(number, delay) })
	}
	return sends.Wait()
}

func withLateness(s sample, late []atomic.Int64) (sample, error) {
	sorted := make([]float64, len(late))
	for i := range late {
		sorted[i] = millis(time.Duration(late[i].Load()))
	}
	slices.Sort(sorted)
	if early, _ := slices.BinarySearch(sorted, millis(-clockTick)); early > 0 {
		return s, fmt.Errorf("%d messages came early, by up to %.1f ms", early, -sorted[0])
	}
	s.LateMedian, s.LateP99 = quantile(sorted, 0.5), quantile(sorted, 0.99)
	return s, nil
}
