package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/dashboard"
)

func (a *app) uiCommand() *cobra.Command {
	var demo, readOnly bool
	opts := dashboard.ServeOptions{Ready: a.announce}
	cmd := &cobra.Command{
		Use:   "ui [GROUP...]",
		Short: "Serve the dashboard",
		Example: `  reprise ui
  reprise ui --demo
  REPRISE_TOKEN=$(openssl rand -hex 16) reprise ui --addr :8080 --read-only`,
		ValidArgsFunction: a.completeGroups,
		RunE: func(cmd *cobra.Command, groups []string) error {
			ctx := cmd.Context()
			opts.Groups, opts.Token = groups, cmp.Or(opts.Token, os.Getenv("REPRISE_TOKEN"))
			opts.AllowChanges = !readOnly
			if demo {
				return serveDemo(ctx, opts)
			}
			return a.connect(ctx, func(t bus.Admin) error { return dashboard.Serve(ctx, t, opts) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Addr, "addr", dashboard.DefaultAddr, "where to listen; anywhere but loopback needs a token")
	flags.StringVar(&opts.Token, "token", "", "the secret that visitors must have (default $REPRISE_TOKEN)")
	flags.StringArrayVar(&opts.Hosts, "host", nil, "another `name` that it answers to; may be repeated")
	flags.BoolVar(&readOnly, "read-only", false, "allow no replay or deletion")
	flags.BoolVar(&demo, "demo", false, "show built-in traffic, with no server")
	return cmd
}

func serveDemo(ctx context.Context, opts dashboard.ServeOptions) error {
	t, err := dashboard.Demo(ctx)
	if err != nil {
		return err
	}
	defer closeTransport(ctx, t)
	return dashboard.Serve(ctx, t, opts)
}

// announce says where the dashboard is. That serves whether or not anyone reads this.
func (a *app) announce(url string) {
	if !isTerminal(a.out) { // It may be a log, which must not have the token.
		url, _, _ = strings.Cut(url, "?")
	}
	if a.json {
		_ = printJSON(&a.console, map[string]string{"url": url})
	} else {
		_ = a.say("The dashboard is at " + url)
	}
}
