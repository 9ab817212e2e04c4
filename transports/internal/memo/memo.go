// Package memo remembers where each topic goes, so that patterns are matched once.
package memo

// most bounds the memory, since a service may put IDs in its topics.
const most = 1 << 16

// Topics holds a result for each topic. The zero value is empty. The caller does the locking.
type Topics[T any] struct{ known map[string]T }

// Get returns a topic's result, from work if it is not known.
func (m *Topics[T]) Get(topic string, work func() T) T {
	result, known := m.known[topic]
	if !known {
		if m.known == nil || len(m.known) == most {
			m.known = map[string]T{}
		}
		result = work()
		m.known[topic] = result
	}
	return result
}

// Forget empties it.
func (m *Topics[T]) Forget() { m.known = nil }
