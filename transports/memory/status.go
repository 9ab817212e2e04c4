package memory

import (
	"context"
	"slices"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/transports/internal/census"
)

var _ bus.Inspector = (*Transport)(nil)

// Status implements [bus.Inspector].
func (t *Transport) Status(ctx context.Context, names ...string) (status bus.Status, err error) {
	if err := t.usable(ctx); err != nil {
		return status, err
	}
	status.Parked, status.Delayed = len(t.parked.tidy()), []bus.Delayed{{Name: "retries and scheduled", Count: t.delayed.len()}}
	t.mu.Lock()
	defer t.mu.Unlock()
	groups := census.Groups{}
	for name, g := range t.groups {
		groups[name] = &bus.GroupStatus{
			Name: name, Patterns: slices.Clone(g.Patterns),
			Ready: g.ready.Len() + g.lines.Waiting(), Consumers: int(g.consumers.Load()), Dead: len(g.dead.tidy()),
		}
	}
	status.Groups, err = groups.Named(names)
	return status, err
}
