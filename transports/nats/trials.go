package nats

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprisebus/reprise/bus"
)

// A suspect is a delivery that has come back often for no reason that this process
// knows of. Each trial leaves a note under the message's own subject until it ends.
type suspect struct{ *delivery }

var _ bus.Suspect = suspect{}

func (d *delivery) suspicious() bool {
	redeliveries := int64(d.meta.NumDelivered) - 1
	if redeliveries < bus.SuspectAfter {
		return false
	}
	t := d.consumer.transport
	t.mu.Lock()
	defer t.mu.Unlock()
	return redeliveries-t.givenBack[d.consumer.name] >= bus.SuspectAfter
}

func (s suspect) notes() string {
	return s.consumer.transport.layout.trial(s.consumer.name, s.meta.Sequence.Stream)
}

func (s suspect) BeginTrial(ctx context.Context) (crashes int, err error) {
	t := s.consumer.transport
	authors := map[string]bool{} // A process dies once, however many notes it wrote.
	for note, err := range t.scan(ctx, s.notes()) {
		if err != nil {
			return 0, err
		}
		authors[string(note.Data)] = true
	}
	delete(authors, t.instance)
	return len(authors), t.store(ctx, &nats.Msg{Subject: s.notes(), Data: []byte(t.instance)})
}

func (s suspect) EndTrial(ctx context.Context) error {
	t := s.consumer.transport
	return t.persist(ctx, func(ctx context.Context) error { return t.dead.Purge(ctx, jetstream.WithPurgeSubject(s.notes())) })
}
