package window

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func observe(p *Pace, n int, took time.Duration, size int) int {
	for range n {
		p.Observe(took, size)
	}
	return p.Window()
}

func TestTheWindowFollowsThePaceWithinItsBounds(t *testing.T) {
	assert.Equal(t, 32, NewPace(32).Window(), "before any message")
	assert.Equal(t, 32+maxAhead, observe(NewPace(32), 1, time.Microsecond, 256), "an empty handler")
	assert.Equal(t, 35, observe(NewPace(32), 100, time.Second, 256), "a 1 s handler")
	assert.Equal(t, 32, observe(NewPace(32), 100, time.Minute, 256), "a 1 min handler")
	assert.Equal(t, 32+31, observe(NewPace(32), 100, time.Microsecond, 1<<20), "1 MiB payloads")
}

func TestTheWindowShrinksSoonAfterAQuickHandlerTurnsSlow(t *testing.T) {
	p := NewPace(32)
	observe(p, 100_000, time.Microsecond, 256)
	assert.Less(t, observe(p, 256, time.Second, 256), 100)
}

func TestTheWindowShrinksSoonAfterPayloadsTurnLarge(t *testing.T) {
	p := NewPace(32)
	observe(p, 100_000, time.Microsecond, 256)
	assert.Less(t, observe(p, 32, time.Microsecond, 1<<20), 100)
}
