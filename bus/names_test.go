package bus_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprisebus/reprise/bus"
)

// matchWords is the definition of a match, with no thought for speed.
func matchWords(pattern, topic []string) bool {
	switch {
	case len(pattern) == 0:
		return len(topic) == 0
	case pattern[0] == "#":
		return matchWords(pattern[1:], topic) || len(topic) > 0 && matchWords(pattern, topic[1:])
	default:
		return len(topic) > 0 && (pattern[0] == "*" || pattern[0] == topic[0]) && matchWords(pattern[1:], topic[1:])
	}
}

func TestMatchAgreesWithItsDefinition(t *testing.T) {
	words := func(choices ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(choices), 1, 6)
	}
	rapid.Check(t, func(t *rapid.T) {
		pattern := words("#", "*", "a", "b", "ab").Draw(t, "pattern")
		for _, topic := range rapid.SliceOfN(words("a", "b", "ab"), 20, 20).Draw(t, "topics") {
			require.Equal(t, matchWords(pattern, topic), bus.Match(strings.Join(pattern, "."), strings.Join(topic, ".")), topic)
		}
	})
}

// Backtracking over every # would not finish this.
func TestMatchFinishesOnTheWorstPattern(t *testing.T) {
	pattern, topic := strings.Repeat("#.a.", 60)+"b", strings.Repeat("a.", 126)
	assert.False(t, bus.Match(pattern, topic+"a"))
	assert.True(t, bus.Match(pattern, topic+"b"))
}

func FuzzPatterns(f *testing.F) {
	f.Add("order.*", "order.placed")
	f.Add("#.a.#.*", "a.a.b")
	f.Add("注文.#", "注文")
	f.Add("a..#*", "")
	f.Add("\xff. ", ".")
	f.Fuzz(func(t *testing.T, pattern, topic string) {
		matched := bus.Match(pattern, topic) // It may be given anything that a broker delivers.
		if bus.CheckTopic(topic) == nil {
			require.NoError(t, bus.CheckPattern(topic), "a topic is also a pattern")
		}
		if bus.CheckPattern(pattern) != nil {
			return
		}
		instance := strings.NewReplacer("*", "one", "#", "any.number").Replace(pattern)
		require.True(t, bus.Match(pattern, instance), instance)
		if bus.CheckTopic(topic) == nil && strings.Count(pattern, "#") <= 3 {
			require.Equal(t, matchWords(strings.Split(pattern, "."), strings.Split(topic, ".")), matched)
		}
	})
}

func TestNamesAreDottedWordsInAnyScript(t *testing.T) {
	good := []string{"order", "order.placed", "v2.order-line_added", "заказ.注文"}
	wild := []string{"*", "#", "order.*", "#.eu.*"}
	bad := []string{"", ".", "order.", ".order", "a..b", "a b", "a\tb", "a\x00b", "a\x7fb", "a\u00a0b", "a\xffb", "order*", "a.#b"}

	for _, name := range good {
		assert.NoError(t, bus.CheckTopic(name))
		assert.NoError(t, bus.CheckGroup(name))
	}
	for _, name := range slices.Concat(wild, bad) {
		assert.ErrorIs(t, bus.CheckTopic(name), bus.ErrInvalid, "topic %q", name)
		assert.ErrorIs(t, bus.CheckGroup(name), bus.ErrInvalid, "group %q", name)
	}
	for _, name := range slices.Concat(good, wild) {
		assert.NoError(t, bus.CheckPattern(name))
	}
	for _, name := range bad {
		assert.ErrorIs(t, bus.CheckPattern(name), bus.ErrInvalid, "pattern %q", name)
	}
}

func TestAGroupCannotBeNamedLikeAQueueOfReprisesOrTheBrokers(t *testing.T) {
	for _, name := range []string{"x.dead", "x.retry", "x.lock", "x.trials", "x.parked", "parked", bus.Parked, "amq", "amq.x", "reprise.x", "delay.x"} {
		assert.ErrorIs(t, bus.CheckGroup(name), bus.ErrInvalid, name)
	}
	for _, name := range []string{"dead", "retry", "delay", "undead", "dead.x", "x.amq", "amqp"} {
		assert.NoError(t, bus.CheckGroup(name))
	}
}

func TestAGroupReportsEveryBadPattern(t *testing.T) {
	err := bus.Group{Name: "billing", Patterns: []string{"a..b", "order.*", "c*"}}.Check()
	assert.ErrorContains(t, err, `group "billing": invalid pattern "a..b"`)
	assert.ErrorContains(t, err, `group "billing": invalid pattern "c*"`)
	assert.ErrorContains(t, bus.Group{Name: "billing"}.Check(), "no pattern")
}
