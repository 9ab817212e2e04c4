// Package ready holds the queue from which a consumer's workers take deliveries.
package ready

import (
	"context"
	"sync"

	"github.com/reprisebus/reprise/bus"
)

// A Queue is first in, first out, and unbounded.
//
// It wakes one sleeping worker at a time, and that one wakes the next if there
// is more to do. Unlike a channel, which wakes a worker for each item, it lets
// one worker with a quick handler take a whole burst.
type Queue[T any] struct {
	wake chan struct{}

	mu       sync.Mutex
	ring     []T // its length is zero or a power of two
	head     int
	n        int
	sleepers int
	waking   bool // a token is in wake, or its receiver has yet to look
}

// New returns an empty queue.
func New[T any]() *Queue[T] {
	return &Queue[T]{wake: make(chan struct{}, 1)}
}

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.makeRoom()
	q.ring[(q.head+q.n)&(len(q.ring)-1)] = item
	q.n++
	q.signal()
}

// PushFront adds an item at the front.
func (q *Queue[T]) PushFront(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.makeRoom()
	q.head = (q.head - 1) & (len(q.ring) - 1)
	q.ring[q.head] = item
	q.n++
	q.signal()
}

// Pop waits for the first item. It fails with [bus.ErrClosed] if closed is
// closed while it waits.
func (q *Queue[T]) Pop(ctx context.Context, closed <-chan struct{}) (item T, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.n == 0 && err == nil {
		err = q.sleep(ctx, closed)
	}
	if err == nil {
		item = q.take()
	}
	q.signal()
	return item, err
}

// TryPop returns the first item, or fails with [bus.ErrEmpty].
func (q *Queue[T]) TryPop() (item T, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.n == 0 {
		return item, bus.ErrEmpty
	}
	return q.take(), nil
}

// Drain removes and returns all items.
func (q *Queue[T]) Drain() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	items := make([]T, q.n)
	for i := range items {
		items[i] = q.take()
	}
	return items
}

// Peek returns the first item without removing it.
func (q *Queue[T]) Peek() (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.n == 0 {
		return item, false
	}
	return q.ring[q.head], true
}

// Len returns the number of items.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.n
}

// sleep waits, with the lock let go, for a reason to look again.
func (q *Queue[T]) sleep(ctx context.Context, closed <-chan struct{}) (err error) {
	q.sleepers++
	q.mu.Unlock()
	select {
	case <-q.wake:
	case <-ctx.Done():
		err = ctx.Err()
	case <-closed:
		err = bus.ErrClosed
	}
	q.mu.Lock()
	q.sleepers--
	if err == nil {
		q.waking = false
	}
	return err
}

func (q *Queue[T]) signal() {
	if q.n > 0 && q.sleepers > 0 && !q.waking {
		q.waking = true
		q.wake <- struct{}{}
	}
}

func (q *Queue[T]) take() T {
	var item T
	item, q.ring[q.head] = q.ring[q.head], item
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.n--
	if q.n == 0 && len(q.ring) > keptSize {
		q.ring, q.head = nil, 0
	}
	return item
}

// keptSize is the largest ring that an empty queue keeps.
const keptSize = 1 << 14

func (q *Queue[T]) makeRoom() {
	if q.n < len(q.ring) {
		return
	}
	ring := make([]T, max(16, 2*q.n))
	copied := copy(ring, q.ring[q.head:])
	copy(ring[copied:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}
