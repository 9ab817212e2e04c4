package ops

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprisebus/reprise/bus"
)

// A replay goes in waves that start small, and looks at the result after each.
const (
	firstWave   = 10
	waveGrowth  = 10
	largestWave = 50_000
	longestWave = 5 * time.Second
	// settleTime is how long a wave gets to be taken, and then failTime to fail.
	settleTime = time.Second
	failTime   = 200 * time.Millisecond
	// clockSkew is how far a consumer's clock may be behind ours.
	clockSkew = time.Minute
)

// ErrFailingAgain stops a replay whose messages are becoming dead letters again.
var ErrFailingAgain = errors.New("the replayed messages are failing again")

// ReplayOptions pace a replay.
type ReplayOptions struct {
	Rate      float64 // messages a second; zero for no limit
	KeepGoing bool    // even if they fail again
	// Progress, which may be nil, is told how many have been sent or are about to be.
	Progress func(sent int)
}

// Replay sends the selected letters back to their group, each once, and returns how many,
// also beside an error. It stops with [ErrFailingAgain] once more than a fifth of them are
// dead again, also after the last wave. Failures that are still waiting for a retry do not show yet.
func Replay(ctx context.Context, t bus.Transport, s Selection, opts ReplayOptions) (int, error) {
	selected, err := s.Deliberate()
	if err != nil {
		return 0, err
	}
	if opts.Rate < 0 || math.IsNaN(opts.Rate) {
		return 0, fmt.Errorf("%w rate %v: it must be a number of messages a second", bus.ErrInvalid, opts.Rate)
	}
	r := &replay{transport: t, selection: s, options: opts, selected: selected, began: time.Now(), seed: maphash.MakeSeed(), waveOf: map[uint64]int{}}
	if opts.Rate > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(opts.Rate), 1+int(min(opts.Rate/100, largestWave)))
	}
	start, err := r.status(ctx)
	for size, more := firstWave, true; more && err == nil; size = min(size*waveGrowth, largestWave) {
		before := r.sent
		more, err = r.sendWave(ctx, size)
		if err == nil && r.sent > before && !opts.KeepGoing && s.Group != bus.Parked {
			err = r.checkForFailures(ctx, start.Dead)
		}
	}
	return r.sent, err
}

type replay struct {
	transport bus.Transport
	selection Selection
	options   ReplayOptions
	selected  bus.Filter
	limiter   *rate.Limiter

	began   time.Time
	wave    int
	sent    int
	seed    maphash.Seed
	waveOf  map[uint64]int // in which each ID was sent, by its hash
	cleared int            // new dead letters that turned out not to be ours
}

// again reports whether a letter is one that an earlier wave sent. One that was dead
// well before the replay began only shares its ID, as duplicates and foreign messages do.
func (r *replay) again(letter bus.DeadLetter) bool {
	wave, sent := r.waveOf[maphash.String(r.seed, letter.Message.UUID)]
	return sent && wave < r.wave && letter.DeadAt.After(r.began.Add(-clockSkew))
}

// sendWave reports whether it stopped before the end of the letters.
func (r *replay) sendWave(ctx context.Context, size int) (more bool, err error) {
	if r.selection.Group == bus.Parked { // They go to any group, so there is no one place to watch.
		size = math.MaxInt
	}
	wave, stop := context.WithCancel(ctx)
	defer stop()
	chosen, began := 0, time.Now()
	n, err := r.transport.Replay(wave, r.selection.Group, func(letter bus.DeadLetter) bool {
		limit := r.selection.Limit
		if limit > 0 && r.sent+chosen == limit || r.again(letter) || !r.selected(letter) || r.limiter != nil && r.limiter.Wait(wave) != nil {
			return false
		}
		r.waveOf[maphash.String(r.seed, letter.Message.UUID)] = r.wave
		if chosen++; r.options.Progress != nil {
			r.options.Progress(r.sent + chosen)
		}
		if r.sent+chosen != limit && size != math.MaxInt && (chosen == size || time.Since(began) > longestWave) {
			more = true
			stop()
		}
		return true
	})
	r.sent, r.wave = r.sent+n, r.wave+1
	if more && ctx.Err() == nil && errors.Is(err, context.Canceled) {
		if err = nil; n == 0 {
			more = false // Nothing takes them, or another replay is ahead of us.
		}
	}
	return more, err
}

// checkForFailures goes by the counts, and reads the letters only if those look bad.
func (r *replay) checkForFailures(ctx context.Context, deadAtStart int) error {
	now, err := r.status(ctx)
	for began := time.Now(); err == nil && now.Consumers > 0 && now.Ready > 0 && time.Since(began) < settleTime; now, err = r.status(ctx) {
		time.Sleep(20 * time.Millisecond)
	}
	if err == nil && now.Consumers > 0 {
		time.Sleep(failTime)
		now, err = r.status(ctx)
	}
	fresh := now.Dead - (deadAtStart - r.sent)
	if err != nil || 5*(fresh-r.cleared) <= r.sent {
		return err
	}
	failed, example := 0, ""
	for letter, err := range r.transport.DeadLetters(ctx, r.selection.Group, r.again) {
		if err != nil {
			return err
		}
		failed, example = failed+1, letter.Error
	}
	if r.cleared = fresh - failed; 5*failed > r.sent {
		return fmt.Errorf("%w: %d of %d so far, the last with: %s", ErrFailingAgain, failed, r.sent, example)
	}
	return nil
}

// status is zero where there is nothing to ask.
func (r *replay) status(ctx context.Context) (bus.GroupStatus, error) {
	inspector, ok := r.transport.(bus.Inspector)
	if !ok || r.selection.Group == bus.Parked {
		return bus.GroupStatus{}, nil
	}
	status, err := inspector.Status(ctx, r.selection.Group)
	if err != nil {
		return bus.GroupStatus{}, err
	}
	return status.Groups[0], nil
}
