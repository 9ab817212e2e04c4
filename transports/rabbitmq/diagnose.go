package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/envelope"
	"github.com/reprisebus/reprise/transports/internal/tasks"
)

const (
	// longestProbe is the longest tier that a probe waits out.
	longestProbe = 5 * time.Second
	// probeSlack is how late a probe may be.
	probeSlack = 3 * time.Second
	probeTopic = "reprise.probe"

	unjam = "make room in the full queue that it leads to, or start the node that is down; " +
		"the tier tries again after dead_letter_worker_publisher_confirm_timeout"
)

type diagnosis []bus.Finding

func (d *diagnosis) note(severity bus.Severity, text, fix string) {
	*d = append(*d, bus.Finding{Severity: severity, Text: text, Fix: fix})
}

// Diagnose implements [bus.Admin]. It sends a probe through each tier of up to 5 s.
func (t *Transport) Diagnose(ctx context.Context, names ...string) ([]bus.Finding, error) {
	status, inv, err := t.status(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	conn, err := t.consuming.get(ctx)
	if err != nil {
		return nil, err
	}
	var d diagnosis
	var major, minor int
	version := headerText(conn.Properties, "version")
	if _, _ = fmt.Sscanf(version, "%d.%d", &major, &minor); major*1000+minor < 3010 {
		d.note(bus.Problem, "RabbitMQ "+version+" cannot dead-letter safely", "upgrade to 3.10 or later")
	} else {
		d.note(bus.Healthy, "RabbitMQ "+version, "")
	}

	ours := []queue{{t.layout.parked, quorum(nil)}}
	for _, each := range inv.tiers {
		ours = append(ours, t.layout.tierPlan(each).queues...)
	}
	for _, g := range status.Groups {
		ours = append(ours, queue{t.layout.deadQueue(g.Name), quorum(nil)})
	}
	t.checkArguments(ctx, &d, ours)
	for _, g := range status.Groups {
		for _, name := range inv.queues[g.Name] {
			ours = append(ours, queue{name: name})
		}
	}
	t.checkListedQueues(ctx, &d, ours)
	t.probe(ctx, &d, slices.DeleteFunc(inv.tiers, func(each tier) bool { return each.ttl() > longestProbe }))
	return d, ctx.Err()
}

// checkArguments declares queues that exist, which the broker refuses if they differ.
func (t *Transport) checkArguments(ctx context.Context, d *diagnosis, queues []queue) {
	before := len(*d)
	for _, q := range queues {
		switch err := t.consuming.withChannel(ctx, plan{queues: []queue{q}}.declare); replyCode(err) {
		case amqp.AccessRefused:
			d.note(bus.Warning, "this login may not declare "+q.name+", so arguments went unchecked and a missing tier cannot be made",
				"grant configure, write and read on the namespace's names, or keep every tier prepared")
			return
		case amqp.PreconditionFailed:
			d.note(bus.Problem, err.Error(), "move the queue's messages out and delete it; Reprise declares it again")
		}
	}
	if len(*d) == before {
		d.note(bus.Healthy, fmt.Sprintf("this login may declare, and %d queues have the right arguments", len(queues)), "")
	}
}

// A listedQueue is a queue as the management API has it.
type listedQueue struct {
	Name, Type      string
	Members, Online []string
	Policy          json.RawMessage `json:"effective_policy_definition"` // an object, or [] for none
	DeadLettering   int             `json:"messages_dlx"`
}

// checkListedQueues looks at what only the management API shows: policies and replicas.
func (t *Transport) checkListedQueues(ctx context.Context, d *diagnosis, ours []queue) {
	listed, err := ask[listedQueue](ctx, t.broker, "queues/{vhost}")
	if err != nil {
		d.note(bus.Warning, "policies, replicas and long tiers went unchecked: "+err.Error(), "enable the management plugin, and add ?management=http://HOST:15672 to the URL")
		return
	}
	nodes, _ := ask[struct{ Name string }](ctx, t.broker, "nodes") // This needs the monitoring tag.
	replicas := len(nodes)
	for _, q := range listed {
		replicas = max(replicas, len(q.Members))
	}
	before := len(*d)
	for _, q := range listed {
		if !slices.ContainsFunc(ours, func(our queue) bool { return our.name == q.Name }) || q.Type != "quorum" {
			continue
		}
		var policy map[string]json.RawMessage
		_ = json.Unmarshal(q.Policy, &policy) // None reads as empty.
		for _, key := range []string{"expires", "message-ttl", "dead-letter-exchange", "dead-letter-routing-key", "delivery-limit", "max-length", "max-length-bytes", "overflow"} {
			if value, set := policy[key]; set && string(value) != `"reject-publish"` {
				d.note(bus.Problem, fmt.Sprintf("a policy sets %s to %s on queue %s, which can delete messages or jam a tier", key, value, q.Name),
					"narrow the policy's pattern so that it leaves this queue out")
			}
		}
		switch {
		case len(q.Members) > 0 && len(q.Members) < min(replicas, 3):
			d.note(bus.Warning, fmt.Sprintf("queue %s has %d replicas on a cluster of %d", q.Name, len(q.Members), replicas), "rabbitmq-queues grow NODE all")
		case q.Online != nil && len(q.Online) < len(q.Members):
			d.note(bus.Warning, fmt.Sprintf("queue %s has %d of its %d replicas online", q.Name, len(q.Online), len(q.Members)), "start the nodes that are down")
		}
		if q.DeadLettering >= 32 {
			d.note(bus.Warning, fmt.Sprintf("tier %s has %d overdue messages that it has yet to pass on", q.Name, q.DeadLettering), "if that lasts, "+unjam)
		}
	}
	if len(*d) == before {
		d.note(bus.Healthy, "no policy conflicts, and no queue is short of replicas", "")
	}
}

// probe sends one message through each tier to a queue of its own, and times it.
func (t *Transport) probe(ctx context.Context, d *diagnosis, tiers []tier) {
	if len(tiers) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tiers[len(tiers)-1].ttl()+probeSlack)
	defer cancel()
	inbox := t.layout.namespace + ".probe." + bus.NewMessage(nil).UUID
	ch, err := t.consuming.channel(ctx)
	var arrivals <-chan amqp.Delivery
	if err == nil {
		defer t.tasks.Start(func() { _ = ch.Close() })
		arrivals, err = tasks.Obtain(ctx, t.tasks, func() (<-chan amqp.Delivery, error) {
			_, err := ch.QueueDeclare(inbox, false, true, true, false, amqp.Table{"x-queue-type": "classic"})
			if err = cmp.Or(err, ch.QueueBind(inbox, inbox, t.layout.returning, false, nil)); err != nil {
				return nil, err
			}
			return ch.Consume(inbox, "", true, false, false, false, nil)
		}, nil)
	}
	if err != nil {
		d.note(bus.Warning, "the tiers were not probed: "+err.Error(), "run this with a login that may declare a queue in the namespace")
		return
	}

	due := map[string]time.Time{}
	for _, each := range tiers {
		name, info := t.layout.tierQueue(each), bus.Info{Topic: probeTopic, Attempt: 1, Due: time.Now().Add(each.ttl())}
		p := &parcel{Publishing: seal(amqp.Publishing{Body: []byte(name)}, envelope.Encode(info))}
		t.layout.aim(p, []tier{each}, toGroup, inbox)
		if t.sender.send(ctx, []*parcel{p}); p.err != nil {
			d.note(bus.Problem, fmt.Sprintf("tier %s did not take a probe: %v", name, p.err), "remove any length limit on it, start its nodes, and grant write on "+t.layout.entry)
		} else {
			due[name] = info.Due
		}
	}
	passed, latest := 0, time.Duration(0)
	for open := true; len(due) > 0 && open; {
		select {
		case arrival, ok := <-arrivals:
			if open = ok; ok {
				passed, latest = passed+1, max(latest, time.Since(due[string(arrival.Body)]))
				delete(due, string(arrival.Body))
			}
		case <-ctx.Done():
			open = false
		}
	}
	for _, name := range slices.Sorted(maps.Keys(due)) {
		d.note(bus.Problem, fmt.Sprintf("tier %s is jammed: a probe is over %v late, and will be parked as %s", name, probeSlack, probeTopic), unjam)
	}
	if passed > 0 {
		d.note(bus.Healthy, fmt.Sprintf("probes passed through %d tiers, at most %v late", passed, latest.Round(time.Millisecond)), "")
	}
}
