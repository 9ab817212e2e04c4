package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Steady load is 5,000 messages a second.
const (
	steadyBatch    = 50
	steadyInterval = 10 * time.Millisecond
	steadyWeighing = 50 // batches from one look at the size to the next
)

// steadyRow compares the largest size in the second half of a long run with that
// in the first. Storage that is never reused would come out at 2.
func steadyRow(name string, e engine, length time.Duration) row {
	return row{
		name: name, title: "size on disk under a steady 5,000 a second, in one round", slow: true, rounds: 1,
		messages: int(length/steadyInterval) * steadyBatch, work: churning{},
		metric: growth, details: []metric{firstPeak, secondPeak, rate},
		contenders: []contender{reprise(e)},
		targets:    []target{{{growth, 1.25, nobody}}},
	}
}

// churning weighs a database while messages flow through it.
type churning struct{}

func (churning) do(ctx context.Context, r *run) (sample, error) {
	q, ok := r.queue.(sqlQueue)
	if !ok {
		return sample{}, errors.New("it has no database to weigh")
	}
	t, err := r.subscribe(ctx, script{})
	if err != nil {
		return sample{}, err
	}
	var first, second float64
	s, err := r.timed(func() (err error) {
		if first, err = churn(ctx, r, q, 0, r.messages/2); err != nil {
			return err
		}
		if second, err = churn(ctx, r, q, r.messages/2, r.messages); err != nil {
			return err
		}
		return t.settled(ctx)
	})
	s.FirstPeak, s.SecondPeak = first, second
	return s, err
}

// churn publishes a range of the run's messages, and returns the largest size that it saw.
func churn(ctx context.Context, r *run, q sqlQueue, next, end int) (peakMiB float64, err error) {
	ticks := time.Tick(steadyInterval) // It drops ticks, so no burst follows a stall.
	for sent := 1; ; sent++ {
		var batch []message
		for ; next < end && len(batch) < steadyBatch; next++ {
			batch = append(batch, r.message(next))
		}
		<-ticks
		if err := r.client.publish(ctx, batch); err != nil {
			return 0, fmt.Errorf("publish: %w", err)
		}
		if sent%steadyWeighing != 0 && next < end {
			continue
		}
		size, err := q.size(ctx)
		if peakMiB = max(peakMiB, float64(size)/(1<<20)); err != nil || next == end {
			return peakMiB, err
		}
	}
}
