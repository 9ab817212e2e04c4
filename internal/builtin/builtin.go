// Package builtin says which features each of Reprise's own transports lacks. Their
// runs of the suite read it, and so does the test of the table in docs/transports.md.
package builtin

import "github.com/reprisebus/reprise/transports/transporttest"

// A Transport is one column of that table.
type Transport struct {
	Name  string
	Lacks []transporttest.Feature
}

// The transports.
var (
	Memory     = Transport{Name: "Memory"}
	RabbitMQ   = Transport{Name: "RabbitMQ", Lacks: []transporttest.Feature{transporttest.OrderedPulling}}
	SQLite     = Transport{Name: "SQLite"}
	PostgreSQL = Transport{Name: "PostgreSQL"}
	NATS       = Transport{Name: "NATS", Lacks: []transporttest.Feature{transporttest.OrderedPulling}}
	Watermill  = Transport{Name: "Wrapped Watermill", Lacks: []transporttest.Feature{
		transporttest.Wildcards, transporttest.Unroutable, transporttest.Ordering, transporttest.TemporaryGroups,
		transporttest.Pulling, transporttest.OrderedPulling, transporttest.DueTimes,
	}}
)

// All returns the transports in the table's order.
func All() []Transport { return []Transport{Memory, RabbitMQ, SQLite, PostgreSQL, NATS, Watermill} }
