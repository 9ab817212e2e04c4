package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// temporaryLife is how long an instance's own queue outlasts its consumer, if
// Close never gets to delete it. It covers a reconnect.
const temporaryLife = 5 * time.Minute

// GroupConfig fits one group to a broker that already has exchanges and queues.
// Whatever it says, the group's retries wait in the usual tiers and reach that
// group alone, and its dead letters go to a quorum queue.
type GroupConfig struct {
	// Topology describes your exchange and queue in watermill-amqp's terms, with
	// each of the group's patterns as a Watermill topic. Only these fields are read:
	//
	//   - Exchange. Without a GenerateName the group binds to Reprise's exchange.
	//     With one it binds to yours instead, and gets no scheduled messages.
	//   - QueueBind. Without a GenerateRoutingKey the key is the pattern.
	//   - Queue. Without a GenerateName the queue is Reprise's quorum queue. With
	//     one it is declared as given: classic, with priorities, and so on. An
	//     exclusive or auto-deleted queue makes the group temporary.
	//   - TopologyBuilder and Marshaler, which have the usual defaults.
	Topology *wamqp.Config

	// ExistingQueue names a queue to consume as it is. Reprise neither declares
	// nor binds it. The group's patterns only check what arrives; "#" takes all.
	ExistingQueue string

	// NoAck has the broker forget each message as it sends it. Those that a
	// process holds when it stops are lost.
	NoAck bool
}

// A source is where one group's messages come from, and where they go back to.
type source struct {
	bus.Group
	GroupConfig
	marshaler wamqp.Marshaler

	work string // the queue that published messages reach
	home string // our quorum queue that takes retries; work itself, unless that is the user's
	key  string // routes a retry to home

	plan     plan
	builds   []build           // the user's topology
	topics   map[string]string // by exchange, where a pattern named it
	volatile bool              // work vanishes with its last subscription
}

// A build is one call of a TopologyBuilder.
type build struct {
	exchange string
	config   wamqp.Config
}

// newSource works out a group's source. instance names this process's own queue,
// if the group is temporary.
func newSource(l layout, cfg Config, g bus.Group, instance string) (*source, error) {
	s := &source{Group: g, GroupConfig: cfg.Groups[g.Name], key: l.queue(g.Name)}
	topology := *cmp.Or(s.Topology, &wamqp.Config{})
	s.marshaler = cmp.Or(topology.Marshaler, cfg.Marshaler)
	s.volatile = topology.Queue.Exclusive || topology.Queue.AutoDelete
	s.Temporary = s.Temporary || s.volatile
	if err := cmp.Or(g.Check(), s.check(cfg, topology)); err != nil {
		return nil, err
	}

	homeArgs := quorum(nil)
	if s.Ordered {
		homeArgs[singleActive] = true
	}
	if s.Temporary {
		s.key += "." + instance
		homeArgs["x-expires"] = temporaryLife.Milliseconds()
	}
	s.work, s.home = s.key, s.key+".retry"
	switch {
	case s.ExistingQueue != "":
		s.work = s.ExistingQueue
	case topology.Queue.GenerateName != nil:
		s.work = cmp.Or(topology.Queue.GenerateName(g.Patterns[0]), s.key)
	default:
		s.home = s.work
		topology.Queue = wamqp.QueueConfig{Durable: true, Arguments: homeArgs}
	}

	s.plan = l.groupPlan(g.Name, queue{s.home, homeArgs}, s.key)
	if s.ExistingQueue == "" {
		s.connect(l, topology)
	}
	for _, name := range slices.AppendSeq([]string{s.work}, maps.Keys(s.topics)) {
		if len(name) > maxShortString {
			return nil, fmt.Errorf("a queue or exchange name is %w: %d bytes, and the limit is %d", bus.ErrTooLarge, len(name), maxShortString)
		}
	}
	return s, nil
}

func (s *source) check(cfg Config, topology wamqp.Config) error {
	names := topology.Queue.GenerateName
	switch {
	case s.ExistingQueue != "" && (names != nil || topology.Exchange.GenerateName != nil):
		return errors.New("an existing queue is consumed as it is; give no queue or exchange in Topology")
	case s.Temporary && !s.volatile && (names != nil || s.ExistingQueue != ""):
		return errors.New("a temporary group cannot share a lasting queue")
	case s.Ordered && (names != nil || s.ExistingQueue != "" || s.NoAck):
		return fmt.Errorf("%w: an ordered group needs a queue of Reprise's own, and acks", errors.ErrUnsupported)
	case s.Temporary && cfg.NoDeclare:
		return errors.New("a temporary group has to declare its queue, and NoDeclare forbids that")
	case names == nil && (s.volatile || len(topology.Queue.Arguments) > 0):
		return errors.New("settings in Topology.Queue need its GenerateName too")
	case names != nil && slices.ContainsFunc(s.Patterns, func(p string) bool { return names(p) != names(s.Patterns[0]) }):
		return errors.New("a group has one queue, but Topology.Queue.GenerateName gives its patterns several")
	}
	return nil
}

// connect plans how published messages reach the work queue.
func (s *source) connect(l layout, topology wamqp.Config) {
	if topology.Exchange.GenerateName == nil {
		s.plan.bindings = append(s.plan.bindings, l.topicBindings(s.Patterns, s.work, s.home)...)
		if s.foreign() || topology.TopologyBuilder != nil {
			s.builds = []build{{"", topology}}
		}
		return
	}
	s.topics = map[string]string{}
	for _, pattern := range s.Patterns {
		b := build{topology.Exchange.GenerateName(pattern), topology}
		key := pattern
		if generate := topology.QueueBind.GenerateRoutingKey; generate != nil {
			key = generate(s.work) // The default builder passes the queue's name.
		}
		b.config.QueueBind.GenerateRoutingKey = func(string) string { return key }
		s.builds = append(s.builds, b)
		s.topics[b.exchange] = pattern
	}
}

// foreign reports whether the work queue is the user's. It may be full, on a node
// that is down, or read by other clients, so no tier may lead to it.
func (s *source) foreign() bool { return s.work != s.home }

func (s *source) queues() []string {
	if s.foreign() {
		return []string{s.home, s.work}
	}
	return []string{s.work}
}

// topicOf names a message that carries no envelope. That is its routing key,
// unless the key says nothing, as on a fanout exchange.
func (s *source) topicOf(d *amqp.Delivery) string {
	if s.topics == nil && d.RoutingKey != "" || d.RoutingKey != "" && s.Takes(d.RoutingKey) {
		return d.RoutingKey
	}
	if pattern := s.topics[d.Exchange]; bus.CheckTopic(pattern) == nil {
		return pattern
	}
	return cmp.Or(d.RoutingKey, d.Exchange)
}

// build creates or finds the user's topology. It comes before ours, which may bind to it.
func (s *source) build(ch *amqp.Channel) error {
	for _, b := range s.builds {
		if err := builderOf(b.config).BuildTopology(ch, s.work, b.exchange, b.config, watermill.NopLogger{}); err != nil {
			return fmt.Errorf("declare queue %q on exchange %q: %w", s.work, b.exchange, err)
		}
	}
	if s.ExistingQueue != "" {
		return findQueues(ch, s.work)
	}
	return nil
}

// rebind restores bindings but no queue: a group whose queue was deleted has been
// retired, unless a consumer declares it again.
func (s *source) rebind(ch *amqp.Channel) error {
	if len(s.builds) > 0 {
		if err := findQueues(ch, s.queues()...); err != nil {
			return err
		}
		if err := s.build(ch); err != nil {
			return err
		}
	}
	return s.plan.bind(ch)
}

func builderOf(config wamqp.Config) wamqp.TopologyBuilder {
	return cmp.Or[wamqp.TopologyBuilder](config.TopologyBuilder, &wamqp.DefaultTopologyBuilder{})
}
