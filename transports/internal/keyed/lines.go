// Package keyed keeps the messages of each ordering key in line.
package keyed

import "sync"

// Lines lets one item of each key through at a time, in order of arrival. Items
// with no key never wait. The zero value is empty and safe for concurrent use.
type Lines[T any] struct {
	mu     sync.Mutex
	behind map[string][]T // has an entry for every key whose turn is taken
}

// Join reports whether it is the item's turn. If not, a later Leave returns it.
func (l *Lines[T]) Join(key string, item T) bool {
	if key == "" {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	line, taken := l.behind[key]
	if taken {
		line = append(line, item)
	}
	if l.behind == nil {
		l.behind = map[string][]T{}
	}
	l.behind[key] = line
	return !taken
}

// Leave ends the key's current turn, and returns the item whose turn it now is.
func (l *Lines[T]) Leave(key string) (next T, ok bool) {
	if key == "" {
		return next, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.behind[key]
	if len(line) == 0 {
		delete(l.behind, key)
		return next, false
	}
	next, line[0] = line[0], next
	l.behind[key] = line[1:]
	return next, true
}

// Waiting returns how many items wait for their turn.
func (l *Lines[T]) Waiting() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.behind {
		n += len(line)
	}
	return n
}
