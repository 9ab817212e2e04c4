// Package census gathers what a transport holds, for its Status.
package census

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reprisebus/reprise/bus"
)

// Groups gathers the groups of a [bus.Status], by name.
type Groups map[string]*bus.GroupStatus

// Of returns a group's status, which it adds if need be.
func (gs Groups) Of(name string) *bus.GroupStatus {
	if gs[name] == nil {
		gs[name] = &bus.GroupStatus{Name: name}
	}
	return gs[name]
}

// Named returns the named groups, or all if none is named, in order.
func (gs Groups) Named(names []string) ([]bus.GroupStatus, error) {
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(gs))
	}
	list := []bus.GroupStatus{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		g := gs[name]
		if g == nil {
			return nil, fmt.Errorf("%w: %q", bus.ErrUnknownGroup, name)
		}
		g.Patterns = slices.Compact(slices.SortedFunc(slices.Values(g.Patterns), cmp.Compare))
		list = append(list, *g)
	}
	return list, nil
}
