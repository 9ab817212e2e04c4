package rabbitmq

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"

	"github.com/reprisebus/reprise/bus"
)

const defaultNamespace = "reprise"

var validNamespace = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Config holds the settings of a transport. Its zero value is the safe
// default. Where a setting can also be given in the URL's query, the URL wins.
type Config struct {
	// Namespace starts the name of every exchange and shared queue. The default is
	// "reprise"; any other also goes in front of the groups' queue names. It has up
	// to 64 letters, digits, - and _. In the URL: namespace.
	Namespace string

	// Marshaler is the wire format. The default is watermill-amqp's
	// DefaultMarshaler: metadata as headers, and persistent messages.
	Marshaler wamqp.Marshaler

	// Unroutable says what becomes of a published message that no queue takes. The
	// default is an error. In the URL: unroutable=error, park or drop.
	Unroutable bus.UnroutablePolicy

	// Groups fits groups, by name, to exchanges and queues of your own.
	Groups map[string]GroupConfig

	// NoDeclare is for a login that may declare nothing. The topology must have been
	// made with [Transport.Prepare] or [Definitions]. A retry whose delay needs a
	// tier that is not there becomes a dead letter. In the URL: declare=false.
	NoDeclare bool

	// MaxPayload is the broker's max_message_size, which AMQP does not reveal. The
	// default is the broker's own: 16 MiB since RabbitMQ 4.0 and 128 MiB before. A
	// lower limit is learnt from the first refusal. In the URL: max_payload.
	MaxPayload int

	// ConsumerTimeout is the broker's consumer_timeout. An ordered group holds a key
	// for at most half of it. The default is the broker's, 30 minutes. In the URL:
	// consumer_timeout, in milliseconds.
	ConsumerTimeout time.Duration

	// TLS configures amqps:// connections. The default trusts the system's roots.
	// In the URL: cacertfile, certfile, keyfile and server_name_indication.
	TLS *tls.Config

	// ConnectionName labels the transport's two connections on the broker. The
	// default is the program's name. In the URL: connection_name.
	ConnectionName string

	// OnEvent is told when a connection is lost, restored or blocked, and when a
	// send fails. It runs on a goroutine of its own, one event at a time. If it
	// falls 1,024 events behind, it misses the next ones.
	OnEvent func(Event)

	// Logger gets connection events and background failures. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// complete fills in the defaults and checks the result.
func (c *Config) complete() error {
	c.Namespace = cmp.Or(c.Namespace, defaultNamespace)
	c.ConsumerTimeout = cmp.Or(max(c.ConsumerTimeout, 0), 30*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Marshaler == nil {
		c.Marshaler = wamqp.DefaultMarshaler{}
	}
	switch {
	case !validNamespace.MatchString(c.Namespace) || c.Namespace == "amq":
		return fmt.Errorf("namespace %q must be 1 to 64 letters, digits, - or _, and not amq", c.Namespace)
	case c.MaxPayload < 0:
		return fmt.Errorf("the payload limit is negative: %d", c.MaxPayload)
	}
	return nil
}
