package transporttest

import (
	"errors"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprisebus/reprise/bus"
)

// A Feature is a part of the contract that a transport may lack. See [Config.Lacks].
type Feature string

// The features.
const (
	Wildcards       Feature = "Wildcards in patterns"
	Unroutable      Feature = "Unroutable messages refused or parked"
	Ordering        Feature = "Ordered groups"
	TemporaryGroups Feature = "Temporary groups"
	Pulling         Feature = "Pulling"
	OrderedPulling  Feature = "Pulling from an ordered group"
	DueTimes        Feature = "Due time on a scheduled message" // nobody asks for it, so it is not refused; Info.Due is zero
)

// Features returns every feature.
func Features() []Feature {
	return []Feature{Wildcards, Unroutable, Ordering, TemporaryGroups, Pulling, OrderedPulling, DueTimes}
}

// features checks that a transport refuses what it is said to lack, and nothing else.
type features struct{}

func (features) WildcardsAreTakenOrRefused(t *scene) {
	t.askForGroup(Wildcards, bus.Group{Name: billing, Patterns: []string{placed, "refund.*"}})
	t.askForGroup(Wildcards, bus.Group{Name: "email", Patterns: []string{"#"}})
}

func (features) ParkedMessagesAreListedOrRefused(t *scene) {
	_, err := collect(t.ctx, t.client, bus.Parked)
	t.expectAnswer(Unroutable, err)
}

func (features) AnOrderedGroupIsMadeOrRefused(t *scene) {
	t.askForGroup(Ordering, orderedBilling)
}

func (features) ATemporaryGroupIsMadeOrRefused(t *scene) {
	t.askForGroup(TemporaryGroups, bus.Group{Name: "cache", Patterns: []string{placed}, Temporary: true})
}

func (features) PullingIsAllowedOrRefused(t *scene) {
	t.askToConsume(Pulling, bus.Group{Name: billing, Patterns: []string{placed}}, bus.ConsumeOptions{Concurrency: 1, Pull: true})
}

func (features) PullingInOrderIsAllowedOrRefused(t *scene) {
	t.askToConsume(OrderedPulling, orderedBilling, bus.ConsumeOptions{Concurrency: 1, Pull: true})
}

func (t *scene) askForGroup(feature Feature, group bus.Group) {
	t.Helper()
	t.expectAnswer(feature, t.client.Declare(t.ctx, group))
	t.askToConsume(feature, group, bus.ConsumeOptions{Concurrency: 1})
}

func (t *scene) askToConsume(feature Feature, group bus.Group, opts bus.ConsumeOptions) {
	t.Helper()
	consumer, err := t.client.Consume(t.ctx, group, opts)
	if err == nil {
		t.closeAtEnd(consumer.Close)
	}
	t.expectAnswer(feature, err)
}

func (t *scene) expectAnswer(feature Feature, err error) {
	t.Helper()
	if t.has(feature) {
		require.NoError(t, err, "Config.Lacks does not list %q", feature)
	} else {
		require.ErrorIs(t, err, errors.ErrUnsupported, "Config.Lacks lists %q", feature)
	}
}

func (t *scene) has(feature Feature) bool { return !slices.Contains(t.config.Lacks, feature) }

// needs skips a test that cannot apply without a feature.
func (t *scene) needs(feature Feature) {
	t.Helper()
	if !t.has(feature) {
		t.Skipf("the transport lacks %q", feature)
	}
}

// patternFor returns a pattern that takes topic: wildcard, if the transport has them.
func (t *scene) patternFor(topic, wildcard string) string {
	if t.has(Wildcards) {
		return wildcard
	}
	return topic
}

func (t *scene) expectNoneParked(filters ...bus.Filter) {
	t.Helper()
	if t.has(Unroutable) {
		assert.Empty(t, t.list(bus.Parked, filters...))
	}
}
