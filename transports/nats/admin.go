package nats

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/census"
)

var _ bus.Admin = (*Transport)(nil)

// streamInfo also counts the messages under the subjects that a filter, if there is one, matches.
func (t *Transport) streamInfo(ctx context.Context, name, filter string) (info *jetstream.StreamInfo, err error) {
	err = t.persist(ctx, func(ctx context.Context) error {
		stream, err := t.js.Stream(ctx, name)
		if err == nil {
			info, err = stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		}
		return err
	})
	return info, t.explain(err)
}

// Status implements [bus.Inspector]. The server counts requests for messages rather than
// instances, so one that is too busy to ask may be missing from a group's consumers.
func (t *Transport) Status(ctx context.Context, names ...string) (bus.Status, error) {
	status, _, err := t.status(ctx, names)
	return status, err
}

func (t *Transport) status(ctx context.Context, names []string) (status bus.Status, known *table, err error) {
	if err := t.calls.Check(ctx); err != nil {
		return status, nil, err
	}
	known, err = t.routes.since(ctx, time.Now())
	dead, deadErr := t.streamInfo(ctx, t.layout.deadStream(), ">")
	delay, delayErr := t.streamInfo(ctx, t.layout.delayStream(), "")
	if err := cmp.Or(t.explain(err), deadErr, delayErr); err != nil {
		return status, nil, err
	}
	groups := census.Groups{}
	for i, info := range known.consumers {
		if name := known.groups[i].Name; name != "" {
			g := groups.Of(name)
			g.Patterns = append(g.Patterns, known.groups[i].Patterns...)
			g.Ready += int(info.NumPending)
			g.Consumers += max(info.NumWaiting, min(info.NumAckPending, 1))
		}
	}
	for _, name := range names { // A temporary group may have left only its dead letters.
		if dead.State.Subjects[t.layout.dead(name)] > 0 {
			groups.Of(name)
		}
	}
	for name, g := range groups {
		g.Dead = int(dead.State.Subjects[t.layout.dead(name)])
	}
	status.Parked = int(dead.State.Subjects[t.layout.dead(bus.Parked)])
	status.Delayed = []bus.Delayed{{Name: "retries and scheduled", Count: int(delay.State.Msgs)}}
	status.Groups, err = groups.Named(names)
	return status, known, err
}

// MaxPayload implements [bus.Admin].
func (t *Transport) MaxPayload() int { return t.payloadLimit }

// Retire implements [bus.Admin]. Retries that still wait for a retired group are parked.
func (t *Transport) Retire(ctx context.Context, group string, patterns ...string) error {
	status, known, err := t.status(ctx, []string{group})
	if err != nil {
		return err
	}
	if err := status.Groups[0].CheckRetire(patterns); err != nil {
		return err
	}
	defer t.routes.forget()
	for i, info := range known.consumers {
		switch kept := slices.DeleteFunc(slices.Clone(known.groups[i].Patterns), func(p string) bool { return slices.Contains(patterns, p) }); {
		case known.groups[i].Name != group:
		case len(patterns) == 0:
			err = cmp.Or(err, t.js.DeleteConsumer(ctx, info.Stream, info.Name))
		default:
			_, updateErr := t.js.UpdateConsumer(ctx, info.Stream, t.withPatterns(info.Config, group, kept))
			err = cmp.Or(err, updateErr)
		}
	}
	return t.explain(err)
}

// Watch implements [bus.Admin]. It is a plain subscription, which JetStream knows nothing of.
func (t *Transport) Watch(ctx context.Context, w bus.Watch) error {
	if err := cmp.Or(t.calls.Check(ctx), bus.CheckPattern(w.Pattern)); err != nil {
		return err
	}
	seen := make(chan *nats.Msg, 4096)
	for _, filter := range t.layout.filters([]string{w.Pattern}) {
		sub, err := t.conn.ChanSubscribe(filter, seen)
		if err != nil {
			return t.explain(err)
		}
		defer sub.Unsubscribe() //nolint:errcheck // It ends with the connection anyway.
	}
	if err := t.flush(ctx); err != nil {
		return t.explain(err)
	}
	if w.Started != nil {
		w.Started()
	}
	for {
		select {
		case m := <-seen:
			if topic, _ := t.layout.topicOf(m.Subject); bus.Match(w.Pattern, topic) {
				w.Each(topic, decode(m.Header, m.Data, func() string { return "" }))
			}
		case <-t.closing.Done():
			return t.calls.Check(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// Diagnose implements [bus.Admin].
func (t *Transport) Diagnose(ctx context.Context, _ ...string) ([]bus.Finding, error) {
	findings := []bus.Finding{{Severity: bus.Healthy, Text: "NATS " + t.conn.ConnectedServerVersion() + ", and this login may use JetStream"}}
	for _, name := range []string{t.layout.mainStream(), t.layout.delayStream(), t.layout.deadStream()} {
		info, err := t.streamInfo(ctx, name, "")
		if err != nil {
			return nil, err
		}
		findings = append(findings, t.checkStream(info)...)
	}
	return findings, nil
}

func (t *Transport) checkStream(info *jetstream.StreamInfo) (findings []bus.Finding) {
	c := info.Config
	note := func(severity bus.Severity, text, fix string) {
		findings = append(findings, bus.Finding{Severity: severity, Text: "stream " + c.Name + " " + text, Fix: fix})
	}
	edit := fmt.Sprintf("nats stream edit '%s' ", c.Name)
	if c.Storage != jetstream.FileStorage {
		note(bus.Problem, "is kept in memory, so a restart loses it", "empty and delete it; Reprise creates it again, in files")
	}
	if limited := c.MaxMsgs > 0 || c.MaxBytes > 0; c.MaxAge > 0 || c.MaxMsgsPerSubject > 0 || limited && c.Discard == jetstream.DiscardOld {
		note(bus.Problem, "has limits that delete old messages", edit+"--max-age=0 --max-msgs=-1 --max-bytes=-1 --max-msgs-per-subject=-1")
	}
	if t.conn.ConnectedClusterName() != "" && c.Replicas < 3 {
		note(bus.Warning, fmt.Sprintf("has %d replicas on a cluster", c.Replicas), edit+"--replicas=3")
	}
	for _, peer := range cmp.Or(info.Cluster, &jetstream.ClusterInfo{}).Replicas {
		if peer.Offline {
			note(bus.Warning, "has a replica on "+peer.Name+", which is offline", "start that server, or remove it with nats stream cluster peer-remove")
		}
	}
	if len(findings) == 0 {
		note(bus.Healthy, "is in files, with no limit that deletes", "")
	}
	return findings
}
