package rabbitmq

import (
	"strconv"
	"strings"
)

// A message finds its way through the cascade by extra routing keys, which it carries in
// its CC header: one for its first tier, one for each lower digit, and one for its exit.
// Each direct exchange on the way is bound with the keys that are meant for it.
//
// Headers exchanges would be plainer, but since RabbitMQ 4.2 each one reads through every
// binding on the broker for every message. The message's own key has no room to spare.
//
// Each key has a space in it, so that it is no topic and no group's name, and no dot.
const (
	headerKeys = "CC"

	toGroup = "to group"
	toTopic = "to topic"

	// At the exit for scheduled messages, the keys meet the groups' patterns as topics of one
	// word. A pattern that matches them matches every topic, except for * alone. That is bound
	// as this key instead, which a message has if its topic is one word.
	oneWord = "one word"
)

func (t tier) entryKey() string { return "tier " + t.millis() }

// digitKey also serves a digit of zero.
func (t tier) digitKey() string {
	return "digit " + strconv.Itoa(t.level) + "=" + strconv.Itoa(t.digit)
}

// scheduledKey returns the key that binds a pattern to the exit for scheduled messages.
func scheduledKey(pattern string) string {
	if pattern == "*" {
		return oneWord
	}
	return pattern
}

// patternOf undoes scheduledKey.
func patternOf(key string) string {
	if key == oneWord {
		return "*"
	}
	return key
}

// steering returns the keys that take a message through its tiers, if any, and out by
// an exit. Zeros have keys too: if a missing digit meant "pass on", a deleted tier would
// deliver early.
func steering(tiers []tier, exit, key string) (keys []field) {
	if len(tiers) > 0 {
		var digits [levels]int
		for _, t := range tiers {
			digits[t.level] = t.digit
		}
		keys = append(make([]field, 0, tiers[0].level+3), tiers[0].entryKey(), exit)
		for level := range tiers[0].level {
			keys = append(keys, tier{level, digits[level]}.digitKey())
		}
	}
	if exit == toTopic && !strings.Contains(key, ".") {
		keys = append(keys, oneWord)
	}
	return keys
}

// aim addresses a parcel to leave the cascade by an exit, after its tiers.
func (l layout) aim(p *parcel, tiers []tier, exit, key string) {
	if keys := steering(tiers, exit, key); keys != nil {
		p.Headers[headerKeys] = keys
	}
	switch p.key = key; {
	case len(tiers) > 0:
		p.exchange = l.entry
	case exit == toTopic:
		p.exchange = l.scheduled
	default:
		p.exchange = l.direct
	}
}
