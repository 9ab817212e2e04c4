package bus

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// A Publisher sends messages. The caller keeps its messages, and may reuse
// them once the call has returned.
type Publisher interface {
	// Publish stores the messages for every group whose patterns match topic. It
	// returns nil once they are stored as durably as the transport can, and waits
	// through an outage until ctx ends.
	//
	// If a limit is broken, nothing is sent. If no group matches, the error is
	// [ErrUnroutable], unless the transport has another [UnroutablePolicy].
	// A [*PublishError] says which messages failed. One that
	// failed because ctx ended may still arrive.
	Publish(ctx context.Context, topic string, msgs ...*Message) error

	// PublishAfter stores the messages now, and after delay gives them to the
	// groups that match then. They are parked if none does. With a delay of zero
	// or less they are due at once.
	PublishAfter(ctx context.Context, delay time.Duration, topic string, msgs ...*Message) error
}

// A Transport stores messages and delivers them to groups. It is safe for
// concurrent use. Package transporttest checks the whole contract.
type Transport interface {
	Publisher

	// DeadLetters lists those of a group's dead letters that pass all the
	// filters, oldest first, and leaves them in place. An error ends the listing.
	DeadLetters(ctx context.Context, group string, filters ...Filter) iter.Seq2[DeadLetter, error]

	// Replay sends the dead letters that pass the filter back to their group
	// alone, at attempt 1 and with no history. It looks only at those that were
	// there when it began, and returns how many it sent, also beside an error.
	Replay(ctx context.Context, group string, filter Filter) (int, error)

	// DeleteDeadLetters deletes the dead letters that pass the filter, and
	// returns how many it deleted, also beside an error.
	DeleteDeadLetters(ctx context.Context, group string, filter Filter) (int, error)

	// AddDeadLetters puts letters, such as those of an export, after a group's own. If
	// one fails [CheckDeadLetters], none is added.
	AddDeadLetters(ctx context.Context, group string, letters ...DeadLetter) error

	// Declare creates a group, which from then on collects messages whether or
	// not anyone consumes it. Declaring it again adds patterns and removes none,
	// since another version of the service may still want them.
	Declare(ctx context.Context, group Group) error

	// Consume declares a group and joins its competing consumers. ctx bounds only
	// the call. Routers call this; applications rarely do.
	Consume(ctx context.Context, group Group, opts ConsumeOptions) (Consumer, error)

	// Ping reports whether the transport can reach its store now. It does not wait
	// for a reconnect.
	Ping(ctx context.Context) error

	// Close closes the transport's consumers and connections. It waits for work in
	// flight until ctx ends, and leaves nothing running. Later calls on the
	// transport fail with [ErrClosed]; another Close does nothing.
	Close(ctx context.Context) error
}

// A Group is a named subscription. Each group gets its own copy of a message,
// and the instances of one group compete for it.
type Group struct {
	Name     string
	Patterns []string

	// Temporary gives each transport that declares the group its own copy of every
	// message, for as long as that transport is open. The dead letters are shared and
	// stay, and a replay goes to every instance.
	Temporary bool

	// Ordered has the group's instances, between them, hold at most one delivery for
	// each key (see [SetKey]), in the order in which the messages were stored. A key's
	// turn lasts through retries, until Ack or DeadLetter. A group cannot change
	// between ordered and unordered; trying fails with [ErrOrderingChanged].
	Ordered bool
}

// Check reports what is wrong with the group's name and patterns.
func (g Group) Check() error {
	if err := CheckGroup(g.Name); err != nil {
		return err
	}
	if len(g.Patterns) == 0 {
		return fmt.Errorf("%w group %q: it has no pattern", ErrInvalid, g.Name)
	}
	var errs []error
	for _, pattern := range g.Patterns {
		if err := CheckPattern(pattern); err != nil {
			errs = append(errs, fmt.Errorf("group %q: %w", g.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Takes reports whether one of the group's patterns matches topic.
func (g Group) Takes(topic string) bool {
	return slices.ContainsFunc(g.Patterns, func(pattern string) bool { return Match(pattern, topic) })
}

// ConsumeOptions tell a transport how its consumer will be used.
type ConsumeOptions struct {
	// Concurrency is the most deliveries that will be worked on at once. The
	// transport decides how far to fetch ahead of that.
	Concurrency int

	// Pull has the consumer fetch nothing ahead. Next then fails with [ErrEmpty]
	// instead of waiting for a message, though it still waits through an outage.
	Pull bool
}

// A Consumer hands over one group's deliveries. It fetches them in batches and
// reconnects by itself.
type Consumer interface {
	// Next blocks until a delivery is ready. Many goroutines may call it at once.
	// It fails only when ctx ends or the consumer is closed.
	Next(ctx context.Context) (Delivery, error)

	// Close waits, until ctx ends, for the verbs already called to take effect.
	// Every other delivery is released, and verbs called later do nothing.
	Close(ctx context.Context) error
}

// A Delivery is one message in the hands of one consumer. Its holder calls
// exactly one of the four verbs.
//
// The verbs do not block. The transport carries them out in the background,
// stores a successor before it gives up the original, and paces its attempts if
// that fails. Whatever it cannot finish is delivered again.
type Delivery interface {
	// Message returns the holder's own copy of the message, the same each time.
	Message() *Message
	Info() Info

	// Ack removes the message from the group.
	Ack()
	// Retry delivers the message, as it was received, to this group alone after
	// delay, with next as its Info.
	Retry(delay time.Duration, next Info)
	// DeadLetter keeps the message, as it was received, among the group's dead
	// letters. The last failure in the history is the cause.
	DeadLetter(last Info)
	// Release gives the message back unchanged.
	Release()
}

// SuspectAfter is how many unexplained redeliveries make a [Suspect].
const SuspectAfter = 3

// A Suspect is a delivery that may be what keeps ending the process. Messages
// fetched together come back together, so the router runs a suspect alone, on
// trial, and blames it only for the trials that never ended.
type Suspect interface {
	Delivery

	// BeginTrial durably records a trial, and returns how many earlier ones never ended.
	BeginTrial(ctx context.Context) (crashes int, err error)
	// EndTrial clears the message's record, since it did not end the process.
	EndTrial(ctx context.Context) error
}
