package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// An Outcome is what a handler's error asks for.
type Outcome int

// The outcomes, and what the router does with the message for each.
const (
	Succeeded Outcome = iota // a nil error: acknowledge it
	Failed                   // an error with no verdict: a dead letter, unless middleware retries it
	Rejected                 // [Permanent]: a dead letter
	Retried                  // [RetryAfter]: redeliver it as the next attempt
	Snoozed                  // [Snooze]: redeliver it as the same attempt
	Paused                   // [Pause]: snooze it, and pause its route
)

// A Verdict is the decision that an error carries.
type Verdict struct {
	Outcome Outcome
	Delay   time.Duration
}

// VerdictOf reads the verdict from a handler's error. It looks through
// wrapping, and the outermost verdict wins. [backoff.Permanent] counts as
// [Permanent].
func VerdictOf(err error) Verdict {
	if err == nil {
		return Verdict{Outcome: Succeeded}
	}
	v, ours := errors.AsType[*verdictError](err)
	if p, ok := errors.AsType[*backoff.PermanentError](err); ok && (!ours || errors.Is(p, v)) {
		return Verdict{Outcome: Rejected}
	}
	if ours {
		return v.Verdict
	}
	return Verdict{Outcome: Failed}
}

// Permanent marks err as one that no retry will help: the message becomes a
// dead letter at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &verdictError{Verdict{Outcome: Rejected}, err}
}

// RetryAfter asks for the next attempt after d. It overrides the delay of the
// retry middleware's schedule, but not its number of retries; on a route without
// that middleware, nothing limits them. [ParseRetryAfter] reads d from an HTTP header.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		err = fmt.Errorf("retry asked for after %v", d)
	}
	return &verdictError{Verdict{Retried, max(d, 0)}, err}
}

// Snooze asks for the message again after d. It spends no attempt and adds
// nothing to the history, so nothing limits how often a message is snoozed. In an
// ordered group, the message's key waits with it and other keys go on.
func Snooze(d time.Duration) error {
	return &verdictError{Verdict{Snoozed, max(d, 0)}, fmt.Errorf("snoozed for %v", d)}
}

// Pause is [Snooze] for the whole route: for d, this router takes no more of the
// group's messages. err says why.
func Pause(err error, d time.Duration) error {
	if err == nil {
		err = fmt.Errorf("paused for %v", d)
	}
	return &verdictError{Verdict{Paused, max(d, 0)}, err}
}

type verdictError struct {
	Verdict
	cause error
}

func (e *verdictError) Error() string { return e.cause.Error() }
func (e *verdictError) Unwrap() error { return e.cause }
