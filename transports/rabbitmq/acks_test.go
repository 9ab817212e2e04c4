package rabbitmq

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestFinishedMessagesShareOneAckAndASlowOneHoldsNoneBack(t *testing.T) {
	l := newLedger()
	l.slack.Store(2)
	for tag := uint64(1); tag <= 6; tag++ {
		if s := l.add(tag); tag != 4 {
			l.settle(s, toAck)
		}
	}
	assert.Equal(t, round{upTo: 3}, l.collect(false))
	for range maxPasses - 1 {
		assert.Equal(t, round{}, l.collect(false))
	}
	assert.Equal(t, round{single: []uint64{5, 6}}, l.collect(false))
	assert.Equal(t, 1, l.len())
}

// The model applies AMQP's rules: a tag is answered once, and a multiple ack
// takes every open tag below it, whether or not we have seen that one yet.
func TestTheBrokerHearsExactlyTheOutcomesThatWereGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := make([]uint64, rapid.IntRange(1, 30).Draw(t, "deliveries"))
		for i := range tags {
			tags[i] = uint64(i + 1)
		}
		l, given, heard := newLedger(), map[uint64]int32{}, map[uint64]int32{}
		l.slack.Store(rapid.Int64Range(0, 5).Draw(t, "slack"))
		hear := func(tag uint64, outcome int32) {
			require.NotContains(t, heard, tag, "answered twice")
			require.Equal(t, given[tag], outcome, "tag %d", tag)
			heard[tag] = outcome
		}
		answer := func(last bool) {
			r := l.collect(last)
			for _, tag := range r.release {
				hear(tag, toRelease)
			}
			for tag := uint64(1); tag <= r.upTo; tag++ {
				if _, done := heard[tag]; !done || tag == r.upTo {
					hear(tag, toAck)
				}
			}
			for _, tag := range r.single {
				hear(tag, toAck)
			}
		}

		var open []*slot
		for _, tag := range rapid.Permutation(tags).Draw(t, "arrival") {
			open = rapid.Permutation(append(open, l.add(tag))).Draw(t, "open")
			for len(open) > 0 && rapid.Bool().Draw(t, "settle") {
				given[open[0].tag] = rapid.SampledFrom([]int32{toAck, toAck, toRelease}).Draw(t, "outcome")
				l.settle(open[0], given[open[0].tag])
				open = open[1:]
			}
			if rapid.Bool().Draw(t, "round") {
				answer(false)
			}
		}
		answer(true)
		require.True(t, maps.Equal(given, heard), "given %v, heard %v", given, heard)
	})
}
