// Package watermill_test wraps watermill-amqp, on a real RabbitMQ, with a SQLite store.
package watermill_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	wm "github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/integration/rig"
	_ "github.com/reprisebus/reprise/transports/sqlite"
	"github.com/reprisebus/reprise/transports/watermill"
)

// A client is a wrapped Pub/Sub that also closes its publisher and its store.
type client struct {
	bus.Transport
	publisher message.Publisher
	store     bus.Transport
}

// newSite returns a way to open clients on a new virtual host and a new store.
func newSite(t testing.TB, node *rig.Rabbit, subscriptions int) func(context.Context) (bus.Transport, error) {
	broker, file := node.VHost(t), filepath.ToSlash(filepath.Join(t.TempDir(), "bus.db"))
	return func(ctx context.Context) (bus.Transport, error) {
		return open(ctx, broker, "sqlite://"+file, subscriptions)
	}
}

func open(ctx context.Context, brokerURL, storeURL string, subscriptions int) (_ bus.Transport, err error) {
	var c client
	if c.store, err = bus.Open(ctx, storeURL); err != nil {
		return nil, err
	}
	if c.publisher, err = amqp.NewPublisher(configFor(brokerURL, ""), wm.NopLogger{}); err != nil {
		return nil, err
	}
	c.Transport, err = watermill.New(ctx, watermill.Config{
		Publisher: c.publisher,
		Subscriber: func(group string) (message.Subscriber, error) {
			return amqp.NewSubscriber(configFor(brokerURL, group), wm.NopLogger{})
		},
		Store:         c.store,
		Unroutable:    bus.DropUnroutable,
		Subscriptions: subscriptions,
		Logger:        slog.New(slog.DiscardHandler),
	})
	return c, err
}

func (c client) Close(ctx context.Context) error {
	return errors.Join(c.Transport.Close(ctx), c.publisher.Close(), c.store.Close(ctx))
}

func configFor(url, group string) amqp.Config {
	config := amqp.NewDurablePubSubConfig(url, func(topic string) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(topic+" "+group))) // The longest names are too long for one queue's.
	})
	config.Publish.ConfirmDelivery = true
	return config
}
