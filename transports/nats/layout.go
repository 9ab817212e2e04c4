package nats

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
)

// A layout is a namespace, and names its streams and subjects. These are a stored format.
type layout string

// The main stream keeps a message until every group that takes it has acknowledged it.
func (l layout) mainStream() string        { return strings.ToUpper(string(l)) }
func (l layout) topic(topic string) string { return string(l) + ".topic." + escaper.Replace(topic) }
func (l layout) topics() string            { return string(l) + ".topic." }
func (l layout) to(consumer string) string { return string(l) + ".to." + consumer }

// In the delay stream a message waits under a subject of its own, until the server moves it to due.
func (l layout) delayStream() string   { return l.mainStream() + "~DELAY" }
func (l layout) wait(id string) string { return string(l) + ".wait." + id }
func (l layout) due() string           { return string(l) + ".due" }

// The dead stream keeps its messages until they are deleted.
func (l layout) deadStream() string { return l.mainStream() + "~DEAD" }

// dead also takes [bus.Parked].
func (l layout) dead(group string) string {
	if group == bus.Parked {
		return string(l) + ".parked"
	}
	return string(l) + ".dead." + token(group)
}

func (l layout) trial(consumer string, seq uint64) string {
	return fmt.Sprintf("%s.trial.%s.%d", l, consumer, seq)
}

// A topic may hold a >, which is a wildcard here.
var (
	escaper   = strings.NewReplacer("%", "%25", ">", "%3E")
	unescaper = strings.NewReplacer("%25", "%", "%3E", ">")
)

var notPlain = regexp.MustCompile(`[^a-z0-9_-]+`)

// token turns a group's name into one word that is safe as a subject and as a file's name.
func token(group string) string {
	if !notPlain.MatchString(group) {
		return group
	}
	sum := sha256.Sum256([]byte(group))
	return fmt.Sprintf("%s~%x", notPlain.ReplaceAllString(strings.ToLower(group), "-"), sum[:8])
}

// filters returns subjects that cover the patterns. NATS has no wildcard for "any
// words, then more", so a # before the end covers too much, and consumers skip the rest.
func (l layout) filters(patterns []string) []string {
	var subjects []string
	for _, pattern := range patterns {
		before, _, hash := strings.Cut(escaper.Replace(pattern), "#")
		if hash {
			subjects = append(subjects, l.topics()+before+">")
		}
		if before != "" {
			subjects = append(subjects, l.topics()+strings.TrimSuffix(before, "."))
		}
	}
	slices.Sort(subjects)
	subjects = slices.Compact(subjects)
	return slices.DeleteFunc(slices.Clone(subjects), func(narrow string) bool { // The server refuses one inside another.
		return slices.ContainsFunc(subjects, func(wide string) bool { return wide != narrow && covers(wide, narrow) })
	})
}

// covers reports whether the filter wide takes every subject that narrow does.
func covers(wide, narrow string) bool {
	w, n := strings.Split(wide, "."), strings.Split(narrow, ".")
	for i, word := range w {
		switch {
		case i == len(n):
			return false
		case word == ">":
			return true
		case word != n[i] && (word != "*" || n[i] == ">"):
			return false
		}
	}
	return len(w) == len(n)
}

// createStreams leaves a stream that exists as it is.
func (t *Transport) createStreams(ctx context.Context) error {
	l, replicas := t.layout, t.config.Replicas
	if replicas == 0 && t.conn.ConnectedClusterName() != "" {
		replicas = 3
	}
	for _, stream := range []jetstream.StreamConfig{
		{Name: l.mainStream(), Subjects: []string{l.topics() + ">", l.to("*")}, Retention: jetstream.InterestPolicy, Discard: jetstream.DiscardNew},
		{Name: l.delayStream(), Subjects: []string{l.wait("*"), l.due()}, Retention: jetstream.WorkQueuePolicy, AllowMsgSchedules: true, AllowRollup: true},
		{Name: l.deadStream(), Subjects: []string{string(l) + ".dead.*", l.dead(bus.Parked), string(l) + ".trial.>"}, Discard: jetstream.DiscardNew},
	} {
		_, err := t.js.Stream(ctx, stream.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream.Storage, stream.Replicas = jetstream.FileStorage, replicas
			_, err = t.js.CreateStream(ctx, stream)
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return fmt.Errorf("stream %s: %w", stream.Name, err)
		}
	}
	return nil
}

// topicOf returns the topic of a subject, if it is one of a topic.
func (l layout) topicOf(subject string) (string, bool) {
	topic, ok := strings.CutPrefix(strings.TrimPrefix(subject, string(l)), ".topic.")
	if strings.Contains(topic, "%") {
		topic = unescaper.Replace(topic)
	}
	return topic, ok
}

func (l layout) inMainStream(subject string) bool {
	rest := strings.TrimPrefix(subject, string(l))
	return strings.HasPrefix(rest, ".topic.") || strings.HasPrefix(rest, ".to.")
}
