// Package envelope writes a delivery's [bus.Info] as one string and reads it back.
// Every durable transport stores this one format.
//
// It is one JSON object rather than a header for each field, because a broker
// parses every header again at each hop.
package envelope

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// Header is the name under which brokers carry the envelope.
const Header = "reprise-envelope"

// MaxBytes bounds an envelope. JSON escapes at most double an error's text, and
// make a foreign topic six times as long.
const MaxBytes = 6*(bus.MaxTopicBytes+bus.MaxGroupBytes) + bus.MaxHistory*(2*bus.MaxErrorBytes+128)

const maxAttempt = 1_000_000_000

// stored is format version 1. Times are RFC 3339 in UTC.
type stored struct {
	Version    int           `json:"v"`
	Topic      string        `json:"topic"`
	Group      string        `json:"group,omitempty"` // absent on a scheduled message
	Attempt    int           `json:"attempt"`
	Due        time.Time     `json:"due,omitzero"`
	StraySince time.Time     `json:"stray_since,omitzero"`
	History    []bus.Failure `json:"history,omitempty"`
}

// Encode returns the envelope of info.
func Encode(info bus.Info) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(stored{ // Only an absurd year fails, and Decode lets none in.
		1, info.Topic, info.Group, min(info.Attempt, maxAttempt), info.Due.UTC(), info.StraySince.UTC(), info.History,
	})
	return strings.TrimSuffix(text.String(), "\n")
}

// Decode returns the Info in an envelope, or false if text is none.
//
// Anyone can write a header, so a damaged field reads as absent: it costs the
// message its count or its history, never the message itself.
func Decode(text string) (bus.Info, bool) {
	if text == "" || len(text) > MaxBytes {
		return bus.Info{}, false
	}
	var s stored
	_ = json.Unmarshal([]byte(text), &s) // A field of the wrong type is skipped.
	if s.Version == 0 || len(s.Group) > bus.MaxGroupBytes {
		return bus.Info{}, false
	}
	info := bus.Info{Topic: strings.ToValidUTF8(s.Topic[:min(len(s.Topic), bus.MaxTopicBytes)], ""), Group: s.Group, Attempt: min(max(s.Attempt, 1), maxAttempt)}
	if plausible(s.Due) {
		info.Due = s.Due
	}
	if plausible(s.StraySince) && time.Until(s.StraySince) < time.Hour { // It would be snoozed until then.
		info.StraySince = s.StraySince
	}
	if len(s.History) <= bus.MaxHistory {
		info.History = slices.DeleteFunc(s.History, func(f bus.Failure) bool {
			return !plausible(f.At) || len(f.Error) > bus.MaxErrorBytes || strings.ContainsFunc(f.Error, control)
		})
	}
	return info, true
}

func plausible(t time.Time) bool {
	_, offset := t.Zone()
	return offset == 0 && t.Year() >= 1970
}

func control(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }
