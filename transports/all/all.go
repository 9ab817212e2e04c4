// Package all registers every transport with [bus.Open]. Import it for that
// effect, or import only the transports that you use, for a smaller program.
package all

import (
	_ "github.com/reprisebus/reprise/transports/memory"   // memory://
	_ "github.com/reprisebus/reprise/transports/nats"     // nats:// and tls://
	_ "github.com/reprisebus/reprise/transports/postgres" // postgres:// and postgresql://
	_ "github.com/reprisebus/reprise/transports/rabbitmq" // amqp:// and amqps://
	_ "github.com/reprisebus/reprise/transports/sqlite"   // sqlite://
)
