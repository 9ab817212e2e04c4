package rabbitmq

import (
	"math"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// A layout names everything that a namespace has on the broker, and says how it
// is wired. These names and arguments are a stored format: a broker refuses to
// declare a queue again with other arguments.
type layout struct {
	namespace string

	// The exchanges.
	topics    string // published messages, by topic
	direct    string // dead letters, replays and undelayed retries, by queue; returns what it cannot route
	entry     string // the first hop into a tier; returns what it cannot route
	exit      string // what has left its last tier, on to returning or scheduled
	returning string // retries that have fallen due, by queue
	scheduled string // scheduled messages that have fallen due, by topic
	parked    string // whatever the cascade cannot route; also the queue that keeps it
}

func newLayout(namespace string) layout {
	return layout{
		namespace: namespace,
		topics:    namespace,
		direct:    namespace + ".direct",
		entry:     namespace + ".delay.v1",
		exit:      namespace + ".delay.v1.exit",
		returning: namespace + ".return",
		scheduled: namespace + ".scheduled",
		parked:    namespace + ".parked",
	}
}

func (l layout) queue(group string) string {
	if l.namespace == defaultNamespace {
		return group
	}
	return l.namespace + "." + group
}

// deadQueue also takes [bus.Parked].
func (l layout) deadQueue(group string) string {
	if group == bus.Parked {
		return l.parked
	}
	return l.queue(group) + ".dead"
}

func (l layout) tierQueue(t tier) string { return l.entry + "." + t.millis() }

// level names a level's exchange. Below the lowest is the exit.
func (l layout) level(level int) string {
	if level < 0 {
		return l.exit
	}
	return l.entry + ".level." + tier{level, 1}.millis()
}

// basePlan is what every namespace has.
//
// A tier freezes for everyone once 32 of its messages cannot be routed, and an
// alternate exchange catches only what its own exchange fails to route. So each
// exchange that a message can reach from a tier has the parking queue as its alternate.
func (l layout) basePlan() plan {
	return plan{
		exchanges: []exchange{
			{l.parked, amqp.ExchangeFanout, nil},
			{l.direct, amqp.ExchangeDirect, nil},
			{l.entry, amqp.ExchangeDirect, nil},
			{l.exit, amqp.ExchangeDirect, l.orPark()},
			{l.returning, amqp.ExchangeDirect, l.orPark()},
			{l.scheduled, amqp.ExchangeTopic, l.orPark()},
			{l.topics, amqp.ExchangeTopic, nil},
		},
		queues: []queue{{l.parked, quorum(nil)}},
		bindings: []binding{
			{from: l.parked, queue: l.parked},
			{from: l.direct, queue: l.parked, key: l.parked},
			{from: l.exit, exchange: l.returning, key: toGroup},
			{from: l.exit, exchange: l.scheduled, key: toTopic},
		},
	}
}

// tierPlan is a tier and every level from its own down. The binding from the
// entry is last, so that nothing enters before the way out is whole.
func (l layout) tierPlan(t tier) plan {
	var p plan
	for level := range t.level + 1 {
		p.exchanges = append(p.exchanges, exchange{l.level(level), amqp.ExchangeDirect, l.orPark()})
		p.bindings = append(p.bindings, binding{from: l.level(level), exchange: l.level(level - 1), key: tier{level, 0}.digitKey()})
	}
	name := l.tierQueue(t)
	p.queues = []queue{{name, quorum(amqp.Table{
		"x-message-ttl":          t.ttl().Milliseconds(), // an int64: the client cuts an int to 32 bits
		"x-dead-letter-exchange": l.level(t.level - 1),
		"x-dead-letter-strategy": "at-least-once",
	})}}
	p.bindings = append(p.bindings,
		binding{from: l.level(t.level), queue: name, key: t.digitKey()},
		binding{from: l.entry, queue: name, key: t.entryKey()},
	)
	return p
}

// groupPlan is the queue that takes a group's retries under key, its dead letters,
// and the ways into both. Replays come under the group's own name, so that each
// instance of a temporary group gets them.
func (l layout) groupPlan(group string, home queue, key string) plan {
	dead := l.deadQueue(group)
	p := plan{
		queues:   []queue{home, {dead, quorum(nil)}},
		bindings: []binding{{from: l.direct, queue: dead, key: dead}},
	}
	for _, key := range slices.Compact([]string{key, l.queue(group)}) {
		p.bindings = append(p.bindings,
			binding{from: l.direct, queue: home.name, key: key},
			binding{from: l.returning, queue: home.name, key: key},
		)
	}
	return p
}

// topicBindings lead published messages to work, and scheduled ones to home.
func (l layout) topicBindings(patterns []string, work, home string) (bindings []binding) {
	for _, pattern := range patterns {
		bindings = append(bindings,
			binding{from: l.scheduled, queue: home, key: scheduledKey(pattern)},
			binding{from: l.topics, queue: work, key: pattern},
		)
	}
	return bindings
}

// lockPlan is the queue whose one consumer may scan a group's dead letters.
func (l layout) lockPlan(group string) plan {
	return plan{queues: []queue{{l.deadQueue(group) + ".lock", amqp.Table{"x-queue-type": "classic"}}}}
}

func (l layout) trialsQueue(group string) string { return l.queue(group) + ".trials" }

// trialsPlan is the queue of notes on messages that may be crashing the process.
func (l layout) trialsPlan(group string) plan {
	name := l.trialsQueue(group)
	return plan{
		queues:   []queue{{name, quorum(amqp.Table{"x-message-ttl": noteLife.Milliseconds()})}},
		bindings: []binding{{from: l.direct, queue: name, key: name}},
	}
}

// quorum adds the arguments that all our queues have to args, which may be nil.
func quorum(args amqp.Table) amqp.Table {
	if args == nil {
		args = amqp.Table{}
	}
	args["x-queue-type"] = "quorum"
	// At-least-once dead-lettering needs this, and silently falls back without it.
	// It also keeps a length policy from dropping messages, unless that sets overflow too.
	args["x-overflow"] = "reject-publish"
	// RabbitMQ 4 deletes a message after 20 redeliveries, and listings and restarts
	// count. The value -1 is no limit there, but on 3.10 deletes at the first.
	args["x-delivery-limit"] = int64(math.MaxInt32)
	return args
}

func (l layout) orPark() amqp.Table { return amqp.Table{"alternate-exchange": l.parked} }
