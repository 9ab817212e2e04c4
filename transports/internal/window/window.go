// Package window decides how many messages a consumer should hold.
//
// A deep window keeps a quick handler busy. In front of a slow handler it starves
// the other instances and outlasts the broker's patience. So the window is the
// concurrency, plus what the workers get through in a tenth of a second.
package window

import (
	"sync"
	"time"
)

const (
	lookahead = 100 * time.Millisecond
	maxAhead  = 4096 // messages beyond the concurrency
	// MaxBytes is the most payload that a window should have beyond the concurrency.
	MaxBytes = 32 << 20
	// sizeSamples is how far back the average size reaches, which has to follow a jump at once.
	sizeSamples = 32
)

// StallTime is how long a message may wait for a worker. After that the consumer gives
// it back, with all behind it.
const StallTime = 2 * time.Second

// A Pace measures a handler. It is safe for concurrent use.
type Pace struct {
	concurrency int

	mu         sync.Mutex
	took, size float64 // moving averages, in nanoseconds and bytes
	samples    int
}

// NewPace returns the pace of a handler that has not run yet.
func NewPace(concurrency int) *Pace {
	return &Pace{concurrency: max(concurrency, 1)}
}

// Observe records that a message of size bytes kept a worker for took.
func (p *Pace) Observe(took time.Duration, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The average reaches back over about one window, so it is steady for a quick
	// handler and still follows a slow one.
	p.samples = min(p.samples+1, 2*p.window())
	p.took += (float64(took) - p.took) / float64(p.samples)
	p.size += (float64(size) - p.size) / float64(min(p.samples, sizeSamples))
}

// Reset forgets what was observed, for when the handler has visibly stalled.
func (p *Pace) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.took, p.size, p.samples = 0, 0, 0
}

// Window returns how many messages to hold, running ones included.
func (p *Pace) Window() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.window()
}

// Room returns how many messages to fetch, given how many are held and how many of
// those wait for a worker. It is zero until half of what was fetched ahead is used.
func (p *Pace) Room(held, waiting int) int {
	size := p.Window()
	if waiting > (size-p.concurrency)/2 {
		return 0
	}
	return max(size-held, 0)
}

// Concurrency returns the smallest window.
func (p *Pace) Concurrency() int { return p.concurrency }

func (p *Pace) window() int {
	if p.samples == 0 {
		return p.concurrency
	}
	byTime := float64(p.concurrency) * float64(lookahead) / (p.took + 1)
	return p.concurrency + int(min(byTime, MaxBytes/(p.size+1), maxAhead))
}
