package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprisebus/reprise/bus"
)

const (
	closeTime      = 5 * time.Second
	completionTime = 2 * time.Second
)

// An app is one run of the command.
type app struct {
	console
	url            string
	connectTimeout time.Duration
	started        bool // the command line was understood
}

// run returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	slog.SetDefault(slog.New(slog.NewTextHandler(a.err, &slog.HandlerOptions{Level: slog.LevelError})))
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(a.err)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		a.note("reprise: interrupted")
		return exitInterrupted
	case !a.started:
		a.note("reprise: " + err.Error())
		a.note("See '" + cmd.CommandPath() + " --help'.")
		return exitMisuse
	}
	a.note("reprise: " + err.Error())
	return exitCode(err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "reprise",
		Short: "See what is failing, and replay it safely",
		Long:  "See what is failing on a Reprise bus, and replay it safely.\n\n" + exitCodesHelp,
		Example: `  export REPRISE_URL=amqp://user:password@localhost/
  reprise status
  reprise dead list billing --by-cause
  reprise dead replay billing --error "timed out" --rate 100`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmp.Or(cmd.ValidateFlagGroups(), refuseBlanks(cmd.Flags())) // Cobra would check the groups only later.
			a.started = err == nil
			return err
		},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "url", "", "the transport: amqp://, nats://, postgres:// or sqlite:// (default $REPRISE_URL)")
	flags.DurationVar(&a.connectTimeout, "connect-timeout", 10*time.Second, "how long to wait for the server")
	flags.BoolVar(&a.json, "json", false, "print JSON, one value a line")
	root.AddCommand(
		a.statusCommand(), a.deadCommand(), a.parkedCommand(), a.publishCommand(), a.tailCommand(),
		a.scheduleCommand(), a.doctorCommand(), a.retireCommand(), a.uiCommand(),
	)
	return root
}

// refuseBlanks keeps a shell variable that is not set from passing for a flag that was left
// out, which would widen a deletion or choose another bus.
func refuseBlanks(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		if slices.Contains(values, "") || strings.HasSuffix(flag.Name, "-than") && values[0] == "0s" {
			err = fmt.Errorf("--%s is empty or zero; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// connect calls use with the transport, and closes that afterwards.
func (a *app) connect(ctx context.Context, use func(bus.Admin) error) error {
	url := strings.TrimSpace(cmp.Or(a.url, os.Getenv("REPRISE_URL")))
	if url == "" {
		return misuse(errors.New("name the transport with --url or REPRISE_URL"))
	}
	opening, cancel := context.WithTimeout(ctx, a.connectTimeout)
	defer cancel()
	t, err := bus.Open(opening, withoutMigration(url))
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer closeTransport(ctx, t)
	admin, ok := t.(bus.Admin)
	if !ok {
		return misuse(errors.New("this transport lives inside one process; name a durable one"))
	}
	return use(admin)
}

// withoutMigration keeps a wrong database from becoming a new bus on which all is well, and
// a newer command from changing the schema under older services. The URL's own setting wins.
func withoutMigration(url string) string {
	scheme, _, _ := strings.Cut(url, "://")
	switch {
	case !slices.Contains([]string{"sqlite", "postgres", "postgresql"}, strings.ToLower(scheme)):
		return url
	case strings.Contains(url, "?"):
		return url + "&migrate=false"
	}
	return url + "?migrate=false"
}

// closeTransport gives t a moment to close, even if ctx has ended. It has nothing to
// report, since all that was said to be done has been confirmed.
func closeTransport(ctx context.Context, t bus.Transport) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	_ = t.Close(ctx)
}

// An action is the work of a command that needs the transport.
type action func(ctx context.Context, t bus.Admin, args []string) error

func (a *app) connected(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.connect(cmd.Context(), func(t bus.Admin) error { return do(cmd.Context(), t, args) })
	}
}

// completeGroups offers the groups that have not been named yet.
func (a *app) completeGroups(cmd *cobra.Command, named []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
	defer cancel()
	_ = a.connect(ctx, func(t bus.Admin) error { // A shell has nowhere to show a failure.
		status, err := t.Status(ctx)
		for _, g := range status.Groups {
			if strings.HasPrefix(g.Name, prefix) && !slices.Contains(named, g.Name) {
				names = append(names, plain(g.Name))
			}
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeGroup offers a group as the first argument, and leaves the others to the shell.
func (a *app) completeGroup(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeGroups(cmd, args, prefix)
}
