package middleware

import (
	"context"
	"sync"
)

// RememberLast returns a [SeenStore] in this process's memory. It keeps the last n
// messages that were handled, over all groups, at about 200 bytes each.
func RememberLast(n int) SeenStore {
	return &recent{limit: max(n, 1), handled: map[seenKey]bool{}}
}

type seenKey struct{ group, id string }

type recent struct {
	limit int

	mu      sync.Mutex
	handled map[seenKey]bool // false while claimed
	order   []seenKey        // the handled ones; a ring once it is full
	oldest  int
}

func (r *recent) Claim(_ context.Context, group, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := seenKey{group, id}
	switch handled, known := r.handled[key]; {
	case handled:
		return ErrSeen
	case known:
		return ErrClaimed
	}
	r.handled[key] = false
	return nil
}

func (r *recent) Release(_ context.Context, group, id string, handled bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := seenKey{group, id}
	if !handled {
		delete(r.handled, key)
		return nil
	}
	r.handled[key] = true
	if len(r.order) < r.limit {
		r.order = append(r.order, key)
		return nil
	}
	delete(r.handled, r.order[r.oldest])
	r.order[r.oldest], r.oldest = key, (r.oldest+1)%r.limit
	return nil
}
