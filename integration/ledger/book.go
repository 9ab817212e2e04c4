package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// An entry is all that is known of one message.
type entry struct {
	accepted, refused bool // neither, while Publish has yet to return
	givenUp           bool // its last attempt failed, so it should become a dead letter
	parked            bool
	handled, dead     int32
}

// open reports whether the publishers or consumers still have something to do for the message.
func (e entry) open() bool { return !e.refused && (!e.accepted || !e.givenUp && !e.settled()) }

// settled reports whether the message has been found. A consumer's giving up does not count:
// the dead letter may never have been stored.
func (e entry) settled() bool { return e.handled > 0 || e.dead > 0 || e.parked }

// A book has an entry for every message, by number. It is safe for concurrent use.
type book struct {
	mu         sync.Mutex
	entries    []entry
	open       map[int]bool
	accepted   int
	handledTop int // one more than the highest number handled
	refusals   map[string]int

	strangeReceipts, strangeLetters int // for messages that are damaged or were never published
}

func newBook() *book { return &book{open: map[int]bool{}, refusals: map[string]int{}} }

// issue numbers n new messages, unless too many are open.
func (b *book) issue(n int) (first int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.open) >= maxOpen {
		return 0, false
	}
	first = len(b.entries)
	b.entries = append(b.entries, make([]entry, n)...)
	for i := range n {
		b.open[first+i] = true
	}
	return first, true
}

// amend changes an entry, if there is one. The caller holds the lock.
func (b *book) amend(number int, change func(*entry)) bool {
	if number >= len(b.entries) {
		return false
	}
	change(&b.entries[number])
	if !b.entries[number].open() {
		delete(b.open, number)
	}
	return true
}

func (b *book) published(number int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.amend(number, func(e *entry) { e.accepted, e.refused = err == nil, err != nil })
	switch {
	case err == nil:
		b.accepted++
	case !errors.Is(err, context.Canceled): // That is the end of the run.
		b.refusals[err.Error()]++
	}
}

func (b *book) finished(number int, outcome byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.amend(number, func(e *entry) {
		if outcome == wasGivenUp {
			e.givenUp = true
			return
		}
		e.handled++
		b.handledTop = max(b.handledTop, number+1)
	})
	if !known {
		b.strangeReceipts++
	}
}

// audited replaces the last audit, so that a dead letter which has vanished since is missed.
func (b *book) audited(dead, parked []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.strangeLetters = 0
	for i := range b.entries {
		b.entries[i].dead = 0
	}
	for _, number := range dead {
		if !b.amend(number, func(e *entry) { e.dead++ }) {
			b.strangeLetters++
		}
	}
	for _, number := range parked {
		if !b.amend(number, func(e *entry) { e.parked = true }) {
			b.strangeLetters++
		}
	}
}

func (b *book) issued() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.entries)
}

func (b *book) acceptedSoFar() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accepted
}

// handledFrom reports whether a message with this number or a higher one has been handled.
func (b *book) handledFrom(number int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.handledTop > number
}

// openBelow counts the open messages among the first n.
func (b *book) openBelow(n int) int {
	unconfirmed, undelivered := b.countOpen(n)
	return unconfirmed + undelivered
}

func (b *book) describeOpen(n int) string {
	unconfirmed, undelivered := b.countOpen(n)
	return fmt.Sprintf("%d messages wait for Publish to return, and %d for a consumer", unconfirmed, undelivered)
}

func (b *book) countOpen(n int) (unconfirmed, undelivered int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for number := range b.open {
		switch {
		case number >= n:
		case b.entries[number].accepted:
			undelivered++
		default:
			unconfirmed++
		}
	}
	return unconfirmed, undelivered
}

// unsettled counts the accepted messages that have not been found.
func (b *book) unsettled() (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if e.accepted && !e.settled() {
			count++
		}
	}
	return count
}

// balance writes the totals into a report.
func (b *book) balance(r *Report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.Accepted, r.Refusals, r.Damaged = b.accepted, b.refusals, b.strangeReceipts+b.strangeLetters
	for number, e := range b.entries {
		r.Duplicates += max(int(e.handled+e.dead)-1, 0)
		if e.parked {
			r.Parked = append(r.Parked, idOf(number))
		}
		switch {
		case !e.accepted:
		case e.handled > 0:
			r.Handled++
		case e.dead > 0:
			r.Dead++
			if !e.givenUp {
				r.DeadEarly++
			}
		case !e.parked:
			r.Lost = append(r.Lost, idOf(number))
		}
	}
}
