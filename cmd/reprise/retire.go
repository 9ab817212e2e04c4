package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
)

func (a *app) retireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retire GROUP [PATTERN...]",
		Short: "Delete a group, or only some of its patterns",
		Long: `Delete a group, or only some of its patterns.

It refuses while the group has messages ready, and to delete the whole group also while
it has dead letters or consumers. On RabbitMQ and NATS, its waiting retries are parked.
A service that still declares what was retired brings it back.`,
		Example: `  reprise retire old-billing
  reprise retire billing 'refund.*'`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeGroup,
		RunE:              a.connected(a.retire),
	}
}

func (a *app) retire(ctx context.Context, t bus.Admin, args []string) error {
	group, patterns := args[0], args[1:]
	switch err := t.Retire(ctx, group, patterns...); {
	case errors.Is(err, bus.ErrInUse):
		return fmt.Errorf("%w; let it drain, and to retire all of it, stop its consumers and replay or delete its dead letters", err)
	case err != nil:
		return err
	case a.json:
		return printJSON(&a.console, struct {
			Group    string   `json:"retired"`
			Patterns []string `json:"patterns,omitempty"`
		}{group, patterns})
	case len(patterns) > 0:
		return a.say(fmt.Sprintf("retired %q of group %s", patterns, group))
	}
	return a.say("retired group " + group)
}
