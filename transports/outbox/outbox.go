// Package outbox stores messages locally and forwards them, so that a service keeps
// publishing while its broker is down, and can publish in the same transaction as
// its own data. docs/outbox.md is its manual.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/transports/internal/sqlqueue"
)

// The topic and due time of a stored message travel in its metadata. The topic that
// it is stored under is one that the SQL transports keep from wildcards.
const (
	topicKey    = "outbox-topic"
	dueKey      = "outbox-due"
	topicPrefix = sqlqueue.PrivatePrefix + "outbox."
)

// Config describes an outbox. Only Destination is required; the other zero values
// are the safe defaults.
type Config struct {
	// Destination is any publisher, or one made with [URL].
	//
	// If it has the method Ping(context.Context) error, as transports do, that tells an
	// outage from a refusal and notices its end within a second. If it is a
	// [fmt.Stringer], that names it in events.
	Destination bus.Publisher

	// Name is the outbox's group in the store. The default is "outbox". Outboxes
	// with different destinations need different names.
	Name string
	// Schedule paces the retries of a message that the destination refuses, and the
	// probes during an outage. By default retry n waits n² seconds, for 100 retries.
	// An outage that outlasts it makes no dead letters: the last delay repeats.
	Schedule middleware.Schedule
	// SendTimeout is how long a send may take before it counts as an outage. The
	// default is 10 s.
	SendTimeout time.Duration

	// OnEvent is told of every failed send, and of recovery. It runs on a goroutine
	// of its own, one event at a time. If it falls 1,024 events behind, it misses the
	// next ones.
	OnEvent func(Event)
	// Logger gets outages and dead letters. The default is [slog.Default].
	Logger *slog.Logger
}

// An Outbox is a [bus.Publisher] whose Publish returns once the messages are in the
// store. [Outbox.Run] forwards them.
type Outbox struct {
	bus.Publisher
	store  bus.Transport
	config Config
}

// New declares the outbox in store, a SQLite or PostgreSQL transport.
func New(ctx context.Context, store bus.Transport, cfg Config) (*Outbox, error) {
	cfg.Name = cmp.Or(cfg.Name, "outbox")
	cfg.SendTimeout = cmp.Or(max(cfg.SendTimeout, 0), 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.Schedule == nil {
		cfg.Schedule = middleware.Quadratic(time.Second, 100)
	}
	if store == nil || cfg.Destination == nil {
		return nil, errors.New("outbox: it needs a store and a Destination")
	}
	if r, ok := cfg.Destination.(*remote); ok && r.endpoint == "" {
		return nil, errors.New("outbox: the destination's URL must start with a scheme, such as amqp://")
	}
	o := &Outbox{store: store, config: cfg}
	o.Publisher = o.Through(store)
	if err := store.Declare(ctx, bus.Group{Name: cfg.Name, Patterns: []string{o.topic()}, Ordered: true}); err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	return o, nil
}

func (o *Outbox) topic() string { return topicPrefix + o.config.Name }

// Through returns the outbox as a publisher that writes to the store by way of p.
// Give it the store's InTx(tx) to publish in a transaction.
func (o *Outbox) Through(p bus.Publisher) bus.Publisher {
	return bus.Intercept(p, func(next bus.PublishFunc) bus.PublishFunc {
		return func(ctx context.Context, out bus.Outgoing) error {
			if err := cmp.Or(bus.CheckTopic(out.Topic), bus.CheckDelay(out.Delay)); err != nil {
				return err
			}
			for _, msg := range out.Messages {
				if msg.Metadata[topicKey]+msg.Metadata[dueKey] != "" {
					return fmt.Errorf("%w metadata: an outbox keeps the keys %q and %q for itself", bus.ErrInvalid, topicKey, dueKey)
				}
				msg.Metadata[topicKey] = out.Topic
				if out.Scheduled {
					msg.Metadata[dueKey] = time.Now().Add(out.Delay).UTC().Format(time.RFC3339Nano)
				}
			}
			err := next(ctx, bus.Outgoing{Topic: o.topic(), Messages: out.Messages})
			if failure, ok := errors.AsType[*bus.PublishError](err); ok {
				failure.Topic = out.Topic
			}
			return err
		}
	})
}

// unwrap returns the call that a stored message stands for, with what is left of its delay.
func unwrap(stored *bus.Message) bus.Outgoing {
	msg := stored.Copy()
	out := bus.Outgoing{Topic: msg.Metadata[topicKey], Messages: []*bus.Message{msg}}
	if due, err := time.Parse(time.RFC3339Nano, msg.Metadata[dueKey]); err == nil {
		out.Scheduled, out.Delay = true, time.Until(due)
	}
	delete(msg.Metadata, topicKey)
	delete(msg.Metadata, dueKey)
	return out
}
