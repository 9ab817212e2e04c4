package formats_test

import (
	"time"

	"github.com/reprisebus/reprise/bus"
)

// What the samples hold. Old samples are compared with it, so none of it may change.

// delay takes two tiers on RabbitMQ, with a digit of zero between them.
const delay = 3050 * time.Millisecond

var (
	billing = bus.Group{Name: "billing", Patterns: []string{"order.*"}}
	ledger  = bus.Group{Name: "ledger", Patterns: []string{"payment.#"}, Ordered: true}
	// NATS has to respell this name, and RabbitMQ this pattern.
	clock = bus.Group{Name: "Clock.EU", Patterns: []string{"*"}}
	mail  = bus.Group{Name: "mail", Patterns: []string{"mail.send"}}

	history = []bus.Failure{
		{Attempt: 1, At: time.Date(2025, 3, 1, 9, 30, 0, 0, time.UTC), Error: "the bank timed out"},
		{Attempt: 2, At: time.Date(2025, 3, 1, 9, 30, 1, 500_000_000, time.UTC), Error: "declined:\n\t\"né\" <card>"},
	}
)

// A specimen is a message and its topic.
type specimen struct {
	id, topic, payload string
	metadata           map[string]string
}

var (
	ready     = specimen{"ready", "order.placed", `{"order":1}`, map[string]string{"tenant": "eu"}}
	awkward   = specimen{"awkward", "order.50%>", "\x00\xff\xfe", map[string]string{"a note": "two\nlines"}}
	retried   = specimen{"retried", "order.placed", `{"order":2}`, map[string]string{"tenant": "us"}}
	dead      = specimen{"dead", "order.paid", `{"order":3}`, map[string]string{"tenant": "eu"}}
	scheduled = specimen{"scheduled", "tick", "noon", map[string]string{"zone": "CET"}}
	parked    = specimen{"parked", "refund.asked", "order 4", map[string]string{"tenant": "eu"}}
	keyed     = []specimen{payment("first"), payment("second")}

	// Only the SQL samples have these.
	handled          = specimen{"handled", "order.placed", "order 5", nil}
	outgoing         = specimen{"outgoing", "invoice.sent", "invoice 1", map[string]string{"reprise-key": "ada"}}
	outgoingLater    = specimen{"outgoing-later", "invoice.due", "invoice 1", map[string]string{"reprise-key": "ada"}}
	wrappedRetry     = specimen{"wrapped-retry", "mail.send", "welcome", map[string]string{"to": "ada"}}
	wrappedScheduled = specimen{"wrapped-scheduled", "mail.send", "reminder", map[string]string{"to": "bob"}}
)

func payment(id string) specimen {
	return specimen{id, "payment.taken", "10 EUR", map[string]string{"reprise-key": "ada"}}
}

func (s specimen) message() *bus.Message {
	msg := bus.NewMessage([]byte(s.payload))
	msg.UUID = s.id
	for key, value := range s.metadata {
		msg.Metadata.Set(key, value)
	}
	return msg
}

func specimenOf(topic string, msg *bus.Message) specimen {
	return specimen{msg.UUID, topic, string(msg.Payload), msg.Metadata}
}
