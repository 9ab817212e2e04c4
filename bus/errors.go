package bus

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

var (
	// ErrUnroutable means that no group takes the topic, so nothing was stored.
	ErrUnroutable = errors.New("no group takes this topic")
	// ErrClosed means that the transport or consumer has been closed.
	ErrClosed = errors.New("transport is closed")
	// ErrTooLarge means that a name, message or delay is past its limit.
	ErrTooLarge = errors.New("too large")
	// ErrInvalid means that a name or message is malformed.
	ErrInvalid = errors.New("invalid")
	// ErrUnknownGroup means that the group has never been declared.
	ErrUnknownGroup = errors.New("no such group")
	// ErrOrderingChanged means that a group exists with the other setting of Ordered.
	ErrOrderingChanged = errors.New("ordering cannot be turned on or off for a group that exists; use a new group name, and retire the old group once it is empty")
	// ErrInUse means that a group cannot be retired yet.
	ErrInUse = errors.New("in use")
	// ErrEmpty means that a consumer that pulls found no message ready.
	ErrEmpty = errors.New("no message is ready")
	// ErrNoFilter means that dead letters were to be replayed or deleted with a nil filter.
	ErrNoFilter = errors.New("the filter is nil; use bus.All() to choose every dead letter")
	// ErrBusy means that another operation holds the group's dead letters.
	ErrBusy = errors.New("another operation holds these dead letters")
	// ErrNacked is the failure of a handler that called Nack and returned nil.
	ErrNacked = errors.New("the handler called Nack")
	// ErrShutdown is the [context.Cause] of a handler's context when the router
	// has stopped and the grace period is over.
	ErrShutdown = errors.New("the router is shutting down")
)

// A PublishError says which messages of one Publish call were not confirmed as
// stored. All the others were.
type PublishError struct {
	Topic  string
	Total  int           // how many messages the call had
	Failed map[int]error // why each failed, by its position in the call
}

// NewPublishError returns the error of a call whose messages all failed for one reason.
func NewPublishError(topic string, total int, cause error) *PublishError {
	failed := make(map[int]error, total)
	for i := range total {
		failed[i] = cause
	}
	return &PublishError{Topic: topic, Total: total, Failed: failed}
}

func (e *PublishError) Error() string {
	positions := slices.Sorted(maps.Keys(e.Failed))
	switch len(positions) {
	case 0:
		return fmt.Sprintf("publish to %q failed", e.Topic)
	case e.Total:
		return fmt.Sprintf("publish to %q: %v", e.Topic, e.Failed[positions[0]])
	}
	const shown = 10
	return fmt.Sprintf("publish to %q: %d of %d messages failed, starting with positions %v: %v",
		e.Topic, len(positions), e.Total, positions[:min(shown, len(positions))], e.Failed[positions[0]])
}

// Unwrap lets [errors.Is] match the cause of any failed message.
func (e *PublishError) Unwrap() []error {
	return slices.Collect(maps.Values(e.Failed))
}
