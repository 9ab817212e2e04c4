package watermill

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
)

// Config describes a Watermill Pub/Sub, called the source, and the store beside it.
// The first four fields are required.
type Config struct {
	// Publisher writes to the source. It stays the caller's to close.
	Publisher message.Publisher

	// Subscriber returns a subscriber whose consumer group, queue or subscription is
	// named after group. It is called once for each group, and the transport closes
	// what it returns.
	Subscriber func(group string) (message.Subscriber, error)

	// Store holds retries, scheduled messages and dead letters, in groups with the
	// same names as this transport's. All instances of a service share it. It stays
	// the caller's to close.
	Store bus.Transport

	// Unroutable must be [bus.DropUnroutable]. A Watermill publisher does not say
	// whether anyone takes a topic, and this is where you accept that.
	Unroutable bus.UnroutablePolicy

	// Subscriptions is how many times a route subscribes to each topic, up to its
	// concurrency. Many subscribers hand over one message at a time, and this lets
	// handlers run side by side. The default is 1, since more duplicates every message
	// unless the subscriptions of one group compete.
	Subscriptions int

	// Volatile says that the source keeps nothing for a subscriber that is away. A
	// group then stays subscribed from its declaration until Close, so that pausing a
	// route loses nothing. GoChannel is known to be volatile.
	Volatile bool

	// MaxPayload is the largest payload that may be published. The default is 1 MiB.
	// The store must take 128 KiB more than any payload that arrives.
	MaxPayload int

	// ScheduleGroup is the store's group for scheduled messages. The default is
	// "watermill-schedule". Different sources on one store need different names.
	ScheduleGroup string

	// Logger gets background failures. The default is [slog.Default].
	Logger *slog.Logger
}

func (c *Config) complete() error {
	c.Subscriptions = cmp.Or(c.Subscriptions, 1)
	c.MaxPayload = cmp.Or(c.MaxPayload, 1<<20)
	c.ScheduleGroup = cmp.Or(c.ScheduleGroup, "watermill-schedule")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.Publisher == nil || c.Subscriber == nil || c.Store == nil:
		return errors.New("a transport needs a Publisher, a Subscriber and a Store")
	case c.Subscriptions < 0 || c.MaxPayload < 0:
		return errors.New("neither Subscriptions nor MaxPayload can be negative")
	case c.Unroutable != bus.DropUnroutable:
		return unsupported("a Watermill publisher cannot tell that no group takes a topic; " +
			"accept that by setting Unroutable to bus.DropUnroutable")
	}
	return bus.CheckGroup(c.ScheduleGroup)
}

func unsupported(why string) error { return fmt.Errorf("%w: %s", errors.ErrUnsupported, why) }
