package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [GROUP...]",
		Short: "Count what is ready, dead, delayed and parked",
		Long: `Count what is ready, dead, delayed and parked. It reads no message.

On RabbitMQ it finds the groups through the management API. Without that, name them.`,
		Example: `  reprise status
  reprise status billing --json | jq '.groups[0].dead'`,
		ValidArgsFunction: a.completeGroups,
		RunE:              a.connected(a.status),
	}
}

func (a *app) status(ctx context.Context, t bus.Admin, groups []string) error {
	status, err := t.Status(ctx, groups...)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(&a.console, status)
	}
	for _, note := range status.Notes {
		a.note("Note: " + note)
	}
	rows := [][]string{{"GROUP", "READY", "CONSUMERS", "DEAD", "PATTERNS"}}
	for _, g := range status.Groups {
		patterns := cmp.Or(strings.Join(g.Patterns, " "), "?")
		rows = append(rows, []string{g.Name, strconv.Itoa(g.Ready), strconv.Itoa(g.Consumers), strconv.Itoa(g.Dead), patterns})
	}
	rows = append(rows, nil, []string{"WAITING", "MESSAGES"})
	for _, place := range status.Delayed {
		if place.Tier > 0 {
			place.Name = "tier " + place.Tier.String()
		}
		rows = append(rows, []string{place.Name, strconv.Itoa(place.Count)})
	}
	return a.table(append(rows, []string{"parked", strconv.Itoa(status.Parked)})...)
}
