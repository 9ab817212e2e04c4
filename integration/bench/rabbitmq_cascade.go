package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// levelUnits holds what a digit is worth at each level, from the highest.
var levelUnits = []time.Duration{time.Second, 100 * time.Millisecond, 10 * time.Millisecond}

// tierTTLs lists the tiers that delays up to longest can use.
func tierTTLs(longest time.Duration) (ttls []time.Duration) {
	for _, unit := range levelUnits {
		for ttl := unit; ttl <= min(9*unit, longest); ttl += unit {
			ttls = append(ttls, ttl)
		}
	}
	return ttls
}

// A cascade is the bare client's decimal tiers, of the safe kind: quorum queues
// that dead-letter at least once. The routing key holds the digits, so 2.35 s is
// "2.3.5". Each level is a topic exchange that sends a message to its digit's
// tier, or for a zero straight on to the next level.
type cascade struct {
	*rabbitQueue

	mu    sync.Mutex
	tiers []string // those declared
}

func newCascade(q *rabbitQueue) (*cascade, error) {
	c := &cascade{rabbitQueue: q}
	return c, c.declareLevels()
}

// declareLevels works up from the exit, which comes after the lowest level.
func (c *cascade) declareLevels() error {
	exit := len(levelUnits)
	if err := c.declareExchange(c.level(exit), amqp.ExchangeFanout); err != nil {
		return err
	}
	for level := range slices.Backward(levelUnits) {
		if err := c.declareExchange(c.level(level), amqp.ExchangeTopic); err != nil {
			return err
		}
		if err := c.admin.ExchangeBind(c.level(level+1), digitPattern(level, 0), c.level(level), false, nil); err != nil {
			return err
		}
	}
	return c.admin.QueueBind(group, "", c.level(exit), false, nil)
}

// route says where to publish a message with a delay under 10 s. Like Reprise,
// it rounds up, and declares a tier on first use.
func (c *cascade) route(delay time.Duration) (exchange, key string, err error) {
	delay += levelUnits[len(levelUnits)-1] - 1
	digits := make([]string, len(levelUnits))
	entry := len(levelUnits)
	for level, unit := range levelUnits {
		digit := int(delay / unit % 10)
		digits[level] = strconv.Itoa(digit)
		if digit == 0 {
			continue
		}
		entry = min(entry, level)
		if err := c.ensureTier(level, digit); err != nil {
			return "", "", err
		}
	}
	return c.level(entry), strings.Join(digits, "."), nil
}

func (c *cascade) ensureTier(level, digit int) error {
	ttl := int64(digit) * levelUnits[level].Milliseconds()
	name := "tier." + strconv.FormatInt(ttl, 10)
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.tiers, name) {
		return nil
	}
	c.tiers = append(c.tiers, name)
	args := quorum()
	args["x-message-ttl"] = ttl
	args["x-dead-letter-exchange"] = c.level(level + 1)
	args["x-dead-letter-strategy"] = "at-least-once"
	args["x-overflow"] = "reject-publish" // Without it the broker silently falls back to at most once.
	if err := c.declareQueue(name, args, c.level(level), digitPattern(level, digit)); err != nil {
		return fmt.Errorf("declare %s: %w", name, err)
	}
	return nil
}

func (c *cascade) level(level int) string { return "level." + strconv.Itoa(level) }

// digitPattern matches the keys that have a digit at a level.
func digitPattern(level, digit int) string {
	words := slices.Repeat([]string{"*"}, len(levelUnits))
	words[level] = strconv.Itoa(digit)
	return strings.Join(words, ".")
}
