package bus

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CheckTopic reports why topic is not a valid topic: words joined by dots, in
// any script, without spaces, control characters, * or #.
func CheckTopic(topic string) error {
	if len(topic) <= MaxTopicBytes && plainWords(topic) {
		return nil
	}
	return checkWords("topic", topic, MaxTopicBytes, false)
}

// CheckPattern reports why pattern is not a valid pattern: a topic in which a
// whole word may be * or #.
func CheckPattern(pattern string) error {
	return checkWords("pattern", pattern, MaxTopicBytes, true)
}

// CheckGroup reports why name is not a valid group name. It is written like a
// topic, and must not read as one of the queues that Reprise keeps beside a group.
func CheckGroup(name string) error {
	if err := checkWords("group", name, MaxGroupBytes, false); err != nil {
		return err
	}
	words := strings.Split(name, ".")
	first, last := words[0], words[len(words)-1]
	switch {
	case name == "parked" || name == Parked:
		return fmt.Errorf("%w group %q: that name is kept for parked messages", ErrInvalid, name)
	case name == "amq": // Its dead letters would be in amq.dead, which RabbitMQ refuses.
		return fmt.Errorf("%w group %q: that name is reserved", ErrInvalid, name)
	case len(words) == 1:
		return nil
	case slices.Contains([]string{"amq", "reprise", "delay"}, first):
		return fmt.Errorf("%w group %q: names that start with %q are reserved", ErrInvalid, name, first+".")
	case slices.Contains([]string{"dead", "retry", "lock", "trials", "parked"}, last):
		return fmt.Errorf("%w group %q: names that end in %q are reserved", ErrInvalid, name, "."+last)
	}
	return nil
}

// plainWords is a quick test, for every publish, that passes the usual ASCII topics.
func plainWords(name string) bool {
	previous := byte('.')
	for _, c := range []byte(name) {
		if c <= '*' || c >= unicode.MaxASCII || c == '.' && previous == '.' {
			return false
		}
		previous = c
	}
	return previous != '.'
}

func checkWords(kind, name string, limit int, wildcards bool) error {
	if len(name) > limit {
		return tooLarge(kind, len(name), limit)
	}
	invalid := func(why string) error { return fmt.Errorf("%w %s %q: %s", ErrInvalid, kind, name, why) }
	if !utf8.ValidString(name) {
		return invalid("it is not UTF-8")
	}
	for word := range strings.SplitSeq(name, ".") {
		switch {
		case word == "":
			return invalid("it must be words joined by single dots")
		case wildcards && (word == "*" || word == "#"):
		case strings.ContainsAny(word, "*#"):
			return invalid("* and # may only be whole words of a pattern")
		case strings.ContainsFunc(word, invisible):
			return invalid("it has a space or a control character")
		}
	}
	return nil
}

func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r <= ' ' || r == unicode.MaxASCII
	}
	return unicode.IsSpace(r) || unicode.IsControl(r)
}

// Match reports whether a topic fits a pattern, in which * stands for one word
// and # for any number of words, none included.
func Match(pattern, topic string) bool {
	if pattern == topic || pattern == "#" {
		return true
	}
	// The positions are those of the next word. After a mismatch the latest #
	// takes one more word; an earlier # never needs to, so the time is at most
	// the product of the two lengths.
	p, t := 0, 0
	afterHash, taken := -1, 0
	for t <= len(topic) {
		word, nextT := wordAt(topic, t)
		want, nextP := wordAt(pattern, p)
		switch {
		case want == "#":
			p, afterHash, taken = nextP, nextP, t
		case p <= len(pattern) && (want == "*" || want == word):
			p, t = nextP, nextT
		case afterHash >= 0:
			_, taken = wordAt(topic, taken)
			p, t = afterHash, taken
		default:
			return false
		}
	}
	for p <= len(pattern) {
		var want string
		if want, p = wordAt(pattern, p); want != "#" {
			return false
		}
	}
	return true
}

// wordAt returns the word that starts at i and the position of the next one,
// which is past len(name) after the last.
func wordAt(name string, i int) (word string, next int) {
	if i > len(name) {
		return "", i
	}
	word, _, _ = strings.Cut(name[i:], ".")
	return word, i + len(word) + 1
}
