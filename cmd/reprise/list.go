package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

// listRow has fixed widths, so that a row need not wait for the rest.
const listRow = "%-36s  %-20s  %8v  %-20s  %s"

func (s *shelf) listCommand() *cobra.Command {
	var limit int
	var byCause bool
	cmd := s.verb(&cobra.Command{
		Use:     "list",
		Short:   "List " + s.holds + ", oldest first, and leave them in place",
		Example: s.examples("list --by-cause", "list --topic 'order.*' --newer-than 1h", "list --limit 0 --json"),
	}, func(ctx context.Context, t bus.Admin, _ []string) error {
		if byCause {
			return s.summarise(ctx, t)
		}
		s.selection.Limit = limit
		return s.list(ctx, t)
	})
	s.addFilters(cmd)
	cmd.Flags().IntVar(&limit, "limit", 50, "show at most this many; 0 shows all")
	cmd.Flags().BoolVar(&byCause, "by-cause", false, "count them all by the cause of their failure")
	return cmd
}

func (s *shelf) list(ctx context.Context, t bus.Admin) error {
	var printErr error
	shown := 0
	total, err := ops.Visit(ctx, t, s.selection, func(letter bus.DeadLetter) {
		if shown++; printErr == nil {
			printErr = s.printRow(ops.SampleOf(letter), shown == 1)
		}
	})
	switch err = cmp.Or(err, printErr); {
	case err != nil:
	case total == 0:
		s.note("No " + s.holds + " found.")
	case shown < total:
		s.note(fmt.Sprintf("That is %d of %d. --limit 0 shows all, and --by-cause sums them up.", shown, total))
	}
	return err
}

func (s *shelf) printRow(row ops.Sample, first bool) error {
	if s.json {
		return printJSON(&s.console, row)
	}
	if first {
		_ = s.say(fmt.Sprintf(listRow, "ID", "SINCE", "ATTEMPTS", "TOPIC", "ERROR")) // The row will fail alike.
	}
	return s.say(fmt.Sprintf(listRow, row.ID, timestamp(row.DeadAt), row.Attempts, row.Topic, brief(row.Error)))
}

func (s *shelf) summarise(ctx context.Context, t bus.Admin) error {
	causes, err := ops.Summarise(ctx, t, s.selection)
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(&s.console, causes)
	}
	return s.printCauses(causes)
}

func (s *shelf) printCauses(causes []ops.Cause) error {
	rows := [][]string{{"COUNT", "OLDEST", "NEWEST", "CAUSE"}}
	for _, c := range causes {
		rows = append(rows, []string{strconv.Itoa(c.Count), timestamp(c.Oldest), timestamp(c.Newest), c.Cause})
	}
	return s.table(rows...)
}
