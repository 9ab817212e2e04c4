// Package envelope writes a delivery's [bus.Info] as string-valued headers and
// reads it back. Every durable transport stores this one format.
package envelope

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
)

// The headers of format version 1. Times are RFC 3339 in UTC.
const (
	Version    = "reprise-version"
	Topic      = "reprise-topic"
	Group      = "reprise-group" // absent on a scheduled message
	Attempt    = "reprise-attempt"
	Due        = "reprise-due"
	History    = "reprise-history" // a JSON array of bus.Failure
	StraySince = "reprise-stray-since"
)

const (
	// MaxBytes bounds all the headers together. JSON escapes at most double an error's text.
	MaxBytes = 1024 + maxHistoryBytes

	maxHistoryBytes = bus.MaxHistory * (2*bus.MaxErrorBytes + 128)
	maxAttempt      = 1_000_000_000
)

// Write calls set for each header that describes info.
func Write(info bus.Info, set func(name, value string)) {
	set(Version, "1")
	set(Topic, info.Topic)
	set(Attempt, strconv.Itoa(min(info.Attempt, maxAttempt)))
	if info.Group != "" {
		set(Group, info.Group)
	}
	if !info.Due.IsZero() {
		set(Due, info.Due.UTC().Format(time.RFC3339Nano))
	}
	if !info.StraySince.IsZero() {
		set(StraySince, info.StraySince.UTC().Format(time.RFC3339Nano))
	}
	if len(info.History) > 0 {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(info.History) // Only an absurd year fails, and Read lets none in.
		set(History, strings.TrimSuffix(text.String(), "\n"))
	}
}

// Read returns the Info in the headers, or false if they hold no envelope. get
// returns "" for a header that is absent.
//
// Anyone can write these headers, so a damaged one reads as absent: it costs
// the message its count or its history, never the message itself.
func Read(get func(name string) string) (bus.Info, bool) {
	if get(Version) == "" {
		return bus.Info{}, false
	}
	info := bus.Info{
		Topic:      within(get(Topic), bus.MaxTopicBytes),
		Group:      within(get(Group), bus.MaxGroupBytes),
		Attempt:    1,
		Due:        readTime(get(Due)),
		StraySince: readTime(get(StraySince)),
		History:    readHistory(within(get(History), maxHistoryBytes)),
	}
	if attempt, err := strconv.Atoi(get(Attempt)); err == nil {
		info.Attempt = min(max(attempt, 1), maxAttempt)
	}
	if time.Until(info.StraySince) > time.Hour { // No clock is that far ahead, and it would be snoozed until then.
		info.StraySince = time.Time{}
	}
	return info, true
}

func within(text string, limit int) string {
	if len(text) > limit {
		return ""
	}
	return text
}

func readTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil || !plausible(t) {
		return time.Time{}
	}
	return t
}

func readHistory(text string) []bus.Failure {
	var history []bus.Failure
	if text == "" || json.Unmarshal([]byte(text), &history) != nil || len(history) > bus.MaxHistory {
		return nil
	}
	return slices.DeleteFunc(history, func(f bus.Failure) bool {
		return !plausible(f.At) || len(f.Error) > bus.MaxErrorBytes || strings.ContainsFunc(f.Error, control)
	})
}

func plausible(t time.Time) bool {
	_, offset := t.Zone()
	return offset == 0 && t.Year() >= 1970
}

func control(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }
