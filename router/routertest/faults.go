package routertest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprisebus/reprise/bus"
)

// Duplicate has each of the next n messages that reach a group arrive twice, at
// that group alone. The copy comes at once, so it runs beside the original where
// the route's concurrency and ordering allow.
//
// Like every fault, it fails the test if it has not happened n times by the end.
func (k *Kit) Duplicate(group string, n int) {
	k.t.Helper()
	k.inject(fault{kind: duplicate, target: group, left: n})
}

// CrashBeforeAck loses a group's next n acks, as a process does that dies just
// after its handler succeeded. The message comes again as the same attempt. What
// the handler keeps in memory survives, as it would not in a real crash.
func (k *Kit) CrashBeforeAck(group string, n int) {
	k.t.Helper()
	k.inject(fault{kind: crash, target: group, left: n})
}

// FailPublishes has the next n publishes on [Kit.Transport] whose topic matches
// pattern store nothing, and fail with a [*bus.PublishError] that wraps cause.
func (k *Kit) FailPublishes(pattern string, n int, cause error) {
	k.t.Helper()
	if cause == nil {
		k.t.Fatal("routertest: FailPublishes needs an error to fail with")
	}
	k.inject(fault{kind: failedPublish, target: pattern, left: n, cause: cause})
}

// LoseConfirms is [Kit.FailPublishes] for the worse case: the messages are
// stored, yet the publish fails with [context.DeadlineExceeded].
func (k *Kit) LoseConfirms(pattern string, n int) {
	k.t.Helper()
	k.inject(fault{kind: lostConfirm, target: pattern, left: n, cause: context.DeadlineExceeded})
}

func (k *Kit) inject(f fault) {
	k.t.Helper()
	if f.left < 0 {
		k.t.Fatalf("routertest: %s(%q) cannot happen %d times", f.kind, f.target, f.left)
	}
	k.must(bus.CheckPattern(f.target))
	k.wire.faults.add(f)
}

// A faultKind is the name of the method that injects it.
type faultKind string

const (
	duplicate     faultKind = "Duplicate"
	crash         faultKind = "CrashBeforeAck"
	failedPublish faultKind = "FailPublishes"
	lostConfirm   faultKind = "LoseConfirms"
)

type fault struct {
	kind   faultKind
	target string // a pattern, of groups or of topics
	left   int
	cause  error
}

// faults holds those that are still to happen.
type faults struct {
	mu         sync.Mutex
	armed      []fault
	duplicated map[arrival]bool
}

func (fs *faults) add(f fault) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.armed = append(fs.armed, f)
}

// duplicates spends no fault on a copy or a retry of a message that has had one.
func (fs *faults) duplicates(a arrival) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.duplicated[a] || fs.spend(duplicate, a.group) == nil {
		return false
	}
	if fs.duplicated == nil {
		fs.duplicated = map[arrival]bool{}
	}
	fs.duplicated[a] = true
	return true
}

func (fs *faults) crashes(group string) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.spend(crash, group) != nil
}

// failure returns what a publish is to fail with, or nil.
func (fs *faults) failure(kind faultKind, topic string) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.spend(kind, topic); f != nil {
		return f.cause
	}
	return nil
}

// spend uses the first fault that applies, if any. The caller holds the lock.
func (fs *faults) spend(kind faultKind, name string) *fault {
	i := slices.IndexFunc(fs.armed, func(f fault) bool { return f.kind == kind && f.left > 0 && bus.Match(f.target, name) })
	if i < 0 {
		return nil
	}
	fs.armed[i].left--
	return &fs.armed[i]
}

// unspent reports the faults that did not happen, without which a test proves
// less than it claims.
func (fs *faults) unspent() (errs []error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.armed {
		if f.left > 0 {
			errs = append(errs, fmt.Errorf("%s(%q) still had %d to go when the test ended; check the name and the count", f.kind, f.target, f.left))
		}
	}
	return errs
}
