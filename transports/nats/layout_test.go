package nats

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

// asServer reads a filter as the server does, independently of covers.
func asServer(filter string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.NewReplacer(`\*`, `[^.]+`, ">", ".+").Replace(regexp.QuoteMeta(filter)) + "$")
}

// everyTopic returns the topics of up to the given number of words.
func everyTopic(length int, words ...string) []string {
	topics := slices.Clone(words)
	if length > 1 {
		for _, rest := range everyTopic(length-1, words...) {
			for _, word := range words {
				topics = append(topics, word+"."+rest)
			}
		}
	}
	return topics
}

func TestFiltersCoverEveryMatchAndNoneLiesInsideAnother(t *testing.T) {
	const l = layout("shop")
	topics := everyTopic(4, "a", ">", "%3E", "other") // one word longer than any pattern, and one that none has
	pattern := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", ">", "%3E", "*", "#"}), 1, 3),
		func(words []string) string { return strings.Join(words, ".") })
	rapid.Check(t, func(t *rapid.T) {
		g := bus.Group{Name: "group", Patterns: rapid.SliceOfN(pattern, 1, 4).Draw(t, "patterns")}
		require.NoError(t, g.Check())
		filters := l.filters(g.Patterns)
		taken := make([][]string, len(filters))
		for i, filter := range filters {
			server := asServer(filter)
			taken[i] = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !server.MatchString(l.topic(topic)) })
		}

		exact := !slices.ContainsFunc(g.Patterns, func(pattern string) bool { return strings.Contains(pattern, "#.") })
		all := slices.Concat(taken...)
		for _, topic := range topics {
			if exact || g.Takes(topic) {
				require.Equal(t, g.Takes(topic), slices.Contains(all, topic), "%q under %q", topic, filters)
			}
		}
		for i, narrow := range taken {
			for j, wide := range taken {
				sticksOut := slices.ContainsFunc(narrow, func(topic string) bool { return !slices.Contains(wide, topic) })
				require.True(t, i == j || sticksOut, "%q lies inside %q", filters[i], filters[j])
			}
		}
	})
}

func TestATopicComesBackFromItsSubject(t *testing.T) {
	const l = layout("shop")
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.StringMatching(`(a|>|%|25|3E|\.){1,8}`).Draw(t, "topic")
		back, ok := l.topicOf(l.topic(topic))
		require.True(t, ok)
		require.Equal(t, topic, back)
		require.NotContains(t, l.topic(topic), ">")
	})
}
