package ops

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reprisebus/reprise/bus"
)

const (
	// maxCauses bounds a summary's memory, however varied the errors are.
	maxCauses = 200
	// OtherCauses stands for all the causes past the first 200. It selects nothing.
	OtherCauses = "(other causes)"

	samplesKept = 20
	causeRunes  = 160
)

// particulars are the IDs and numbers that differ between failures of one cause. Numbers of
// three digits, such as an HTTP status, are kept if they follow a word that says so.
var (
	particulars = regexp.MustCompile(`(?i)\b(?:status|code|http)[ :=]+\d{3}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{12,}\b|\d+`)
	status      = regexp.MustCompile(`(?i)^(?:status|code|http)`)
)

// CauseOf returns the first line of a letter's error without its particulars.
func CauseOf(letter bus.DeadLetter) string {
	line, _, _ := strings.Cut(letter.Error, "\n")
	cause := []rune(particulars.ReplaceAllStringFunc(line, func(match string) string {
		if status.MatchString(match) {
			return match
		}
		return "#"
	}))
	return cmp.Or(string(cause[:min(len(cause), causeRunes)]), "(no error recorded)")
}

// A Cause sums up the dead letters that failed alike.
type Cause struct {
	Cause   string    `json:"cause"`
	Count   int       `json:"count"`
	Oldest  time.Time `json:"oldest"`
	Newest  time.Time `json:"newest"`
	Samples []Sample  `json:"samples"` // the first few
}

// A Sample is a dead letter without its payload and history.
type Sample struct {
	ID       string    `json:"id"`
	Topic    string    `json:"topic"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	DeadAt   time.Time `json:"dead_at"`
}

// SampleOf describes a letter in brief.
func SampleOf(letter bus.DeadLetter) Sample {
	return Sample{letter.Message.UUID, letter.Topic, letter.Attempts, letter.Error, letter.DeadAt}
}

// A Summary groups dead letters by cause. The zero value is empty.
type Summary struct {
	causes map[string]*Cause
	last   struct{ text, cause string } // Neighbours often have the very same error.
}

// Add counts a letter, and returns the cause that it is under.
func (s *Summary) Add(letter bus.DeadLetter) *Cause {
	if s.causes == nil || s.last.text != letter.Error {
		s.last.text, s.last.cause = letter.Error, CauseOf(letter)
	}
	if s.causes == nil {
		s.causes = map[string]*Cause{}
	}
	name := s.last.cause
	if s.causes[name] == nil && len(s.causes) >= maxCauses {
		name = OtherCauses
	}
	if s.causes[name] == nil {
		s.causes[name] = &Cause{Cause: name, Oldest: letter.DeadAt}
	}
	c := s.causes[name]
	if c.Count++; len(c.Samples) < samplesKept {
		c.Samples = append(c.Samples, SampleOf(letter))
	}
	if letter.DeadAt.Before(c.Oldest) {
		c.Oldest = letter.DeadAt
	}
	if letter.DeadAt.After(c.Newest) {
		c.Newest = letter.DeadAt
	}
	return c
}

// Causes returns a copy of the causes so far, the commonest first.
func (s *Summary) Causes() []Cause {
	causes := []Cause{}
	for c := range maps.Values(s.causes) {
		causes = append(causes, *c)
	}
	slices.SortFunc(causes, func(a, b Cause) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Cause, b.Cause)) })
	return causes
}

// Summarise groups the selected letters by cause.
func Summarise(ctx context.Context, t bus.Transport, s Selection) ([]Cause, error) {
	var summary Summary
	for letter, err := range List(ctx, t, s) {
		if err != nil {
			return nil, err
		}
		summary.Add(letter)
	}
	return summary.Causes(), nil
}
