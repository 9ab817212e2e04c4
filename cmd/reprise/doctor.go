package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [GROUP...]",
		Short: "Check the server and the groups, and say how to fix what is wrong",
		Long: `Check the server's version, permissions, arguments, policies and replicas, and look for
stale bindings, backlogs with no consumer and parked messages. On RabbitMQ it sends a probe
through each tier of up to 5 s. Warnings leave the exit code at 0; a problem makes it 7.`,
		Example: `  reprise doctor
  reprise doctor billing shipping --json`,
		ValidArgsFunction: a.completeGroups,
		RunE:              func(cmd *cobra.Command, groups []string) error { return a.doctor(cmd.Context(), groups) },
	}
}

func (a *app) doctor(ctx context.Context, groups []string) error {
	var findings []bus.Finding
	err := a.connect(ctx, func(t bus.Admin) (err error) {
		findings, err = ops.Diagnose(ctx, t, groups...)
		return err
	})
	switch {
	case errors.Is(err, errUnreachable):
		findings = []bus.Finding{{
			Severity: bus.Problem, Text: withoutPasswords(err.Error()),
			Fix: "check that the server is running, and the host, port, login and permissions in the URL",
		}}
		err = errUnreachable
	case err != nil:
		return err
	case slices.ContainsFunc(findings, func(f bus.Finding) bool { return f.Severity == bus.Problem }):
		err = errUnhealthy
	}
	return cmp.Or(a.printFindings(findings), err)
}

func (a *app) printFindings(findings []bus.Finding) error {
	if a.json {
		return printJSON(&a.console, findings)
	}
	var rows [][]string
	for _, f := range findings {
		if rows = append(rows, []string{string(f.Severity), f.Text}); f.Fix != "" {
			rows = append(rows, []string{"", "fix: " + f.Fix})
		}
	}
	return a.table(rows...)
}
