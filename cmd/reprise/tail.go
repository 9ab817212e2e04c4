package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
)

func (a *app) tailCommand() *cobra.Command {
	var force bool
	var limit int
	cmd := &cobra.Command{
		Use:   "tail PATTERN",
		Short: "Watch published messages, without taking them from any group",
		Long: `Watch published messages, without taking them from any group. It leaves nothing
behind, and may miss some if it falls behind.

On RabbitMQ it needs the management API, to watch only what some group takes. With --force
it does without, and a message that no group takes is then accepted, and gone, instead of
being refused to its publisher.`,
		Example: `  reprise tail 'order.#'
  reprise tail order.placed --limit 1 --json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, t bus.Admin, args []string) error {
			return a.tail(ctx, t, bus.Watch{Pattern: args[0], Force: force}, limit)
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "watch even if that hides from publishers that no group takes a message")
	cmd.Flags().IntVar(&limit, "limit", 0, "stop after this many")
	return cmd
}

func (a *app) tail(ctx context.Context, t bus.Admin, watch bus.Watch, limit int) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var printErr error
	seen := 0
	watch.Started = func() { a.note("Watching " + watch.Pattern + " until Ctrl-C.") }
	watch.Each = func(topic string, msg *bus.Message) {
		if ctx.Err() != nil {
			return
		}
		seen++
		if printErr = a.printSighting(topic, msg); printErr != nil || seen == limit {
			stop()
		}
	}
	err := t.Watch(ctx, watch)
	if errors.Is(err, errors.ErrUnsupported) {
		return misuse(fmt.Errorf("%w with --force", err))
	}
	return cmp.Or(err, printErr)
}

// A sighting is a message as tail --json prints it.
type sighting struct {
	At       time.Time         `json:"at"`
	Topic    string            `json:"topic"`
	ID       string            `json:"id"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Text     string            `json:"payload,omitempty"`
	Binary   []byte            `json:"payload_base64,omitempty"`
}

func (a *app) printSighting(topic string, msg *bus.Message) error {
	s := sighting{At: time.Now().UTC(), Topic: topic, ID: msg.UUID, Metadata: msg.Metadata, Text: string(msg.Payload)}
	if !a.json {
		return a.say(fmt.Sprintf("%s  %s  %s  %s", s.At.Format("15:04:05.000Z"), s.Topic, s.ID, brief(s.Text)))
	}
	if !utf8.Valid(msg.Payload) {
		s.Text, s.Binary = "", msg.Payload
	}
	return printJSON(&a.console, s)
}
