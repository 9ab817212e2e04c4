package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

func (s *shelf) deleteCommand() *cobra.Command {
	var dryRun, confirmed bool
	cmd := s.verb(&cobra.Command{
		Use:     "delete",
		Short:   "Delete " + s.holds + " for good, after asking",
		Example: s.examples("delete --older-than 720h --dry-run", "delete --topic 'test.#' --yes"),
	}, func(ctx context.Context, t bus.Admin, _ []string) error {
		if dryRun {
			return s.rehearse(ctx, t, "would delete")
		}
		return s.delete(ctx, t, confirmed)
	})
	s.addSafeguards(cmd, &dryRun)
	cmd.Flags().BoolVarP(&confirmed, "yes", "y", false, "do not ask")
	return cmd
}

func (s *shelf) delete(ctx context.Context, t bus.Admin, confirmed bool) error {
	if !confirmed {
		n, err := ops.Count(ctx, t, s.selection)
		switch {
		case err != nil:
			return err
		case n == 0:
			return s.report("deleted", 0)
		case !s.confirm(ctx, fmt.Sprintf("Delete %s of %s for good?", count(n, "message"), s.selection.Group)):
			return errNotConfirmed
		}
		s.selection.Limit = n // More may have come while the question stood.
	}
	n, err := ops.Delete(ctx, t, s.selection)
	return cmp.Or(err, s.report("deleted", n))
}
