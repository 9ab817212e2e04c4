package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

func (s *shelf) replayCommand() *cobra.Command {
	var opts ops.ReplayOptions
	var dryRun bool
	cmd := s.verb(&cobra.Command{
		Use:   "replay",
		Short: "Send " + s.holds + " again, from attempt 1",
		Long: `Send ` + s.holds + ` again, from attempt 1.

A dead letter goes to its group alone. They go in waves that start small, and stop if
more than a fifth are dead again. A parked message is routed afresh, and stays parked
if it still has nowhere to go. Interrupted, or run twice at once, a replay loses nothing.`,
		Example: s.examples("replay --error 'timed out' --dry-run", "replay --all --limit 10", "replay --all --rate 200"),
	}, func(ctx context.Context, t bus.Admin, _ []string) error {
		if dryRun {
			return s.rehearse(ctx, t, "would replay")
		}
		return s.replay(ctx, t, opts)
	})
	s.addSafeguards(cmd, &dryRun)
	cmd.Flags().Float64Var(&opts.Rate, "rate", 0, "send at most this many a second")
	cmd.Flags().BoolVar(&opts.KeepGoing, "keep-going", false, "go on even if they fail again")
	return cmd
}

func (s *shelf) replay(ctx context.Context, t bus.Admin, opts ops.ReplayOptions) error {
	finish := func() {}
	if isTerminal(s.err) {
		bar := progressbar.NewOptions(ops.Expect(ctx, t, s.selection),
			progressbar.OptionSetWriter(s.err), progressbar.OptionSetDescription("replaying"),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("msg"),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
		// A bar that cannot be drawn is no reason to stop.
		opts.Progress, finish = func(sent int) { _ = bar.Set(sent) }, func() { _ = bar.Clear() }
	}
	n, err := ops.Replay(ctx, t, s.selection, opts)
	finish()
	if errors.Is(err, ops.ErrFailingAgain) {
		err = fmt.Errorf("%w; fix the cause, or pass --keep-going to replay regardless", err)
	}
	return cmp.Or(err, s.report("replayed", n))
}
