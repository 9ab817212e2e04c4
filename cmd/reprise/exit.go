package main

import (
	"errors"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

const (
	exitFailed       = 1
	exitMisuse       = 2
	exitUnreachable  = 3
	exitNotFound     = 4
	exitRefused      = 5
	exitFailingAgain = 6
	exitUnhealthy    = 7
	exitInterrupted  = 130
)

const exitCodesHelp = `Exit codes:
  0    done
  1    failed
  2    the command line or its input is wrong
  3    cannot connect
  4    no such group or message, or no group takes the topic
  5    refused: in use, busy, or not confirmed
  6    a replay's messages are failing again
  7    doctor found a problem
  130  interrupted`

var (
	errUnreachable  = errors.New("cannot connect")
	errNoSuchLetter = errors.New("no such message")
	errNotConfirmed = errors.New("nothing was deleted; answer y, or pass --yes")
	errUnhealthy    = errors.New("doctor found a problem")
)

// A misuseError is a mistake on the command line or in the input.
type misuseError struct{ error }

func misuse(err error) error { return misuseError{err} }

func exitCode(err error) int {
	_, misused := errors.AsType[misuseError](err)
	switch {
	case errors.Is(err, errUnreachable):
		return exitUnreachable
	case misused, errors.Is(err, dashboard.ErrNeedsToken), errors.Is(err, bus.ErrInvalid), errors.Is(err, bus.ErrTooLarge):
		return exitMisuse
	case errors.Is(err, bus.ErrUnknownGroup), errors.Is(err, bus.ErrUnroutable), errors.Is(err, errNoSuchLetter):
		return exitNotFound
	case errors.Is(err, bus.ErrInUse), errors.Is(err, bus.ErrBusy), errors.Is(err, errNotConfirmed):
		return exitRefused
	case errors.Is(err, ops.ErrFailingAgain):
		return exitFailingAgain
	case errors.Is(err, errUnhealthy):
		return exitUnhealthy
	}
	return exitFailed
}
