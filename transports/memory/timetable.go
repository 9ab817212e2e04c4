package memory

import (
	"sync"
	"time"
)

// A timetable runs actions when they fall due. Those due at the same instant,
// as many are in virtual time, run in the order in which they were added.
type timetable struct {
	mu      sync.Mutex
	heap    []appointment
	added   uint64
	timer   *time.Timer
	stopped bool
}

type appointment struct {
	due    time.Time
	serial uint64
	action func()
}

// after runs action, which must not block, once delay has passed.
func (tt *timetable) after(delay time.Duration, action func()) {
	if delay <= 0 {
		action()
		return
	}
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if tt.stopped {
		return
	}
	tt.added++
	tt.push(appointment{time.Now().Add(delay), tt.added, action})
	switch {
	case tt.timer == nil:
		tt.timer = time.AfterFunc(delay, tt.runDue)
	case tt.heap[0].serial == tt.added:
		tt.timer.Reset(delay)
	}
}

func (tt *timetable) runDue() {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	now := time.Now()
	for len(tt.heap) > 0 && !tt.heap[0].due.After(now) {
		tt.pop().action()
	}
	if len(tt.heap) > 0 {
		tt.timer.Reset(time.Until(tt.heap[0].due))
	}
}

func (tt *timetable) len() int {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	return len(tt.heap)
}

func (tt *timetable) stop() {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	tt.stopped, tt.heap = true, nil
	if tt.timer != nil {
		tt.timer.Stop()
	}
}

func (a appointment) before(b appointment) bool {
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.serial < b.serial
}

func (tt *timetable) push(a appointment) {
	tt.heap = append(tt.heap, a)
	h := tt.heap
	for i := len(h) - 1; i > 0 && h[i].before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (tt *timetable) pop() appointment {
	h, last := tt.heap, len(tt.heap)-1
	first := h[0]
	h[0], h[last] = h[last], appointment{}
	tt.heap = h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first
}
