package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
)

// Prepare declares, ahead of time, all that the groups will ever need and every
// tier for delays up to longest. A transport with [Config.NoDeclare] can then run
// under a login that may declare nothing.
func (t *Transport) Prepare(ctx context.Context, longest time.Duration, groups ...bus.Group) error {
	if err := t.calls.Check(ctx); err != nil {
		return err
	}
	whole, sources, err := wholePlan(t.config, longest, groups)
	if err == nil {
		err = t.topology.declare(ctx, t.layout.basePlan())
	}
	if err == nil {
		err = t.topology.declare(ctx, whole, sources...)
	}
	if err != nil {
		return fmt.Errorf("rabbitmq: prepare: %w", err)
	}
	return nil
}

// Definitions returns what [Transport.Prepare] would declare, as a file for
// rabbitmqctl import_definitions. The virtual host and existing queues are not in it.
func Definitions(vhost string, cfg Config, longest time.Duration, groups ...bus.Group) ([]byte, error) {
	if err := cfg.complete(); err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	whole, sources, err := wholePlan(cfg, longest, groups)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: definitions: %w", err)
	}
	file := definitions{vhost: vhost}
	for _, s := range sources {
		for _, b := range s.builds {
			if _, standard := builderOf(b.config).(*wamqp.DefaultTopologyBuilder); !standard {
				return nil, fmt.Errorf("rabbitmq: definitions: group %q has its own TopologyBuilder, which needs a broker; use Prepare", s.Name)
			}
			file.addBuild(s.work, b)
		}
	}
	file.addPlan(whole)
	return json.MarshalIndent(file, "", "  ")
}

// wholePlan includes the queues that are otherwise declared only when needed.
func wholePlan(cfg Config, longest time.Duration, groups []bus.Group) (plan, []*source, error) {
	if err := bus.CheckDelay(longest); err != nil {
		return plan{}, nil, err
	}
	l := newLayout(cfg.Namespace)
	whole := l.basePlan()
	whole.add(l.lockPlan(bus.Parked))
	var sources []*source
	for _, g := range groups {
		s, err := newSource(l, cfg, g, "")
		if err == nil && s.Temporary {
			err = errors.New("a temporary group cannot be declared ahead")
		}
		if err != nil {
			return plan{}, nil, fmt.Errorf("group %q: %w", g.Name, err)
		}
		sources = append(sources, s)
		whole.add(s.plan, l.lockPlan(g.Name), l.trialsPlan(g.Name))
	}
	if needed := Tiers(longest); len(needed) > 0 {
		for _, t := range allTiers() {
			if t.ttl() <= needed[0] {
				whole.add(l.tierPlan(t))
			}
		}
	}
	return whole, sources, nil
}

// definitions is RabbitMQ's own export format.
type definitions struct {
	vhost     string
	Exchanges []definition `json:"exchanges"`
	Queues    []definition `json:"queues"`
	Bindings  []definition `json:"bindings"`
}

type definition = amqp.Table

func (d *definitions) add(list *[]definition, entry definition, args amqp.Table) {
	if entry["vhost"], entry["arguments"] = d.vhost, args; args == nil {
		entry["arguments"] = amqp.Table{}
	}
	if !slices.ContainsFunc(*list, func(other definition) bool { return entry["name"] != nil && other["name"] == entry["name"] }) {
		*list = append(*list, entry)
	}
}

func (d *definitions) addPlan(p plan) {
	for _, e := range p.exchanges {
		d.addExchange(e.name, wamqp.ExchangeConfig{Type: e.kind, Durable: true, Arguments: e.args})
	}
	for _, q := range p.queues {
		d.addQueue(q.name, q.args, true)
	}
	for _, b := range p.bindings {
		d.addBinding(b, nil)
	}
}

func (d *definitions) addBuild(queue string, b build) {
	d.addQueue(queue, b.config.Queue.Arguments, b.config.Queue.Durable)
	if b.exchange != "" {
		d.addExchange(b.exchange, b.config.Exchange)
		d.addBinding(binding{from: b.exchange, queue: queue, key: b.config.QueueBind.GenerateRoutingKey(queue)}, b.config.QueueBind.Arguments)
	}
}

func (d *definitions) addExchange(name string, e wamqp.ExchangeConfig) {
	d.add(&d.Exchanges, definition{"name": name, "type": e.Type, "durable": e.Durable, "auto_delete": e.AutoDeleted, "internal": e.Internal}, e.Arguments)
}

func (d *definitions) addQueue(name string, args amqp.Table, durable bool) {
	d.add(&d.Queues, definition{"name": name, "durable": durable, "auto_delete": false}, args)
}

func (d *definitions) addBinding(b binding, args amqp.Table) {
	kind := "queue"
	if b.queue == "" {
		kind = "exchange"
	}
	d.add(&d.Bindings, definition{"source": b.from, "destination": cmp.Or(b.queue, b.exchange), "destination_type": kind, "routing_key": b.key}, args)
}
