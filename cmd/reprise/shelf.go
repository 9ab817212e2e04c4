package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

// A shelf is the commands for dead letters, or the same for parked messages. They differ
// in that the former take a group as their first argument.
type shelf struct {
	*app
	name      string // of the parent command
	holds     string
	selection ops.Selection
}

func (a *app) deadCommand() *cobra.Command {
	return (&shelf{app: a, name: "dead", holds: "dead letters"}).command("Work on the messages that a group gave up on")
}

func (a *app) parkedCommand() *cobra.Command {
	s := &shelf{app: a, name: "parked", holds: "parked messages", selection: ops.Selection{Group: bus.Parked}}
	return s.command("Work on the messages that had nowhere to go")
}

func (s *shelf) command(short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     s.name,
		Short:   short,
		Example: s.examples("list --by-cause", "replay --all --dry-run"),
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(s.listCommand(), s.showCommand(), s.replayCommand(), s.deleteCommand(), s.exportCommand(), s.importCommand())
	return cmd
}

// verb completes a command that is written without its group. Its Use names the other
// arguments, of which those in brackets are optional.
func (s *shelf) verb(cmd *cobra.Command, do action) *cobra.Command {
	if s.selection.Group == bus.Parked {
		cmd.RunE = s.connected(do)
	} else {
		cmd.Use, cmd.ValidArgsFunction = afterVerb(cmd.Use, "GROUP"), s.completeGroup
		cmd.RunE = s.connected(func(ctx context.Context, t bus.Admin, args []string) error {
			s.selection.Group = args[0]
			return do(ctx, t, args[1:])
		})
	}
	most := len(strings.Fields(cmd.Use)) - 1
	least := most - strings.Count(cmd.Use, "[")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("the form is: reprise %s %s", s.name, cmd.Use)
		}
		return nil
	}
	return cmd
}

// examples turns lines such as "list --by-cause" into whole commands.
func (s *shelf) examples(lines ...string) string {
	for i, line := range lines {
		if s.selection.Group != bus.Parked {
			line = afterVerb(line, "billing")
		}
		lines[i] = "  reprise " + s.name + " " + line
	}
	return strings.Join(lines, "\n")
}

func afterVerb(line, word string) string {
	verb, rest, _ := strings.Cut(line, " ")
	return strings.TrimSpace(verb + " " + word + " " + rest)
}

func (s *shelf) addFilters(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&s.selection.IDs, "id", nil, "only the message with this `ID`; may be repeated")
	flags.StringVar(&s.selection.Topic, "topic", "", "only topics that match this `pattern`")
	flags.StringVar(&s.selection.Error, "error", "", "only those whose last error contains this `text`")
	flags.StringVar(&s.selection.Cause, "cause", "", "only those with this `cause`, as list --by-cause gives it")
	flags.DurationVar(&s.selection.OlderThan, "older-than", 0, "only those given up longer ago than this, such as 48h")
	flags.DurationVar(&s.selection.NewerThan, "newer-than", 0, "only those given up within this time, such as 30m")
}

// addSafeguards gives a command that takes messages away its flags, and has it refuse to guess.
func (s *shelf) addSafeguards(cmd *cobra.Command, dryRun *bool) {
	s.addFilters(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&s.selection.All, "all", false, "go ahead with no filter")
	flags.IntVar(&s.selection.Limit, "limit", 0, "take at most this many, oldest first")
	flags.BoolVar(dryRun, "dry-run", false, "say what would be taken, and change nothing")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch _, err := s.selection.Deliberate(); {
		case errors.Is(err, ops.ErrNoSelection):
			return misuse(fmt.Errorf("choose %s with --id, --topic, --error, --cause, --older-than or --newer-than, or pass --all", s.holds))
		case flags.Changed("limit") && s.selection.Limit == 0:
			return misuse(errors.New("--limit must be 1 or more; leave it out for no limit"))
		default:
			return err
		}
	}
}

// rehearse is a dry run.
func (s *shelf) rehearse(ctx context.Context, t bus.Admin, would string) error {
	causes, err := ops.Summarise(ctx, t, s.selection)
	if err == nil && !s.json {
		err = s.printCauses(causes)
	}
	if err != nil {
		return err
	}
	total := 0
	for _, c := range causes {
		total += c.Count
	}
	return s.report(would, total)
}
