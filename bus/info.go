package bus

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// Info describes one delivery of a message to one group. The transport keeps
// it beside the message, so it survives restarts and stays out of Metadata.
type Info struct {
	Topic   string
	Group   string
	Attempt int // counts from 1

	// Due is when a retry or a scheduled message was meant to arrive. It is zero
	// for other deliveries.
	Due time.Time
	// History holds the failures of earlier attempts, oldest first: the first one
	// and the latest, [MaxHistory] in all. Treat it as read-only.
	History []Failure
	// StraySince is when a router first found the topic to be outside the group's
	// patterns. It is zero for a message that a handler sees.
	StraySince time.Time
	// Native is the message as its broker carried it, or nil. Read it with the
	// transport's own function, such as rabbitmq.PropertiesOf.
	Native Native
}

// Native is a transport's own form of a message.
type Native interface {
	// NativeTo names the transport.
	NativeTo() string
}

// A Failure records one failed attempt.
type Failure struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

// WithFailure returns i with the failure of its current attempt added to the
// history, within [MaxHistory] and [MaxErrorBytes].
func (i Info) WithFailure(cause error) Info {
	earlier := i.History
	if len(earlier) >= MaxHistory {
		earlier = slices.Concat(earlier[:1], earlier[len(earlier)-MaxHistory+2:])
	}
	i.History = append(slices.Clip(earlier), Failure{i.Attempt, time.Now().UTC(), errorText(cause)})
	return i
}

// errorText returns text that every store accepts: short, valid UTF-8, and free
// of control characters other than line breaks and tabs.
func errorText(err error) string {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, err.Error())
	if len(text) <= MaxErrorBytes {
		return text
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(text[:MaxErrorBytes-len(ellipsis)], "") + ellipsis
}
