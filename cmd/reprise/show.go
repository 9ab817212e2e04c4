package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/cmd/reprise/internal/ops"
)

func (s *shelf) showCommand() *cobra.Command {
	return s.verb(&cobra.Command{
		Use:     "show ID",
		Short:   "Show one message, with its payload and its attempts",
		Example: s.examples("show 019b7d3e-5c1a-7f00-8a21-4be07d1c9e55"),
	}, s.show)
}

func (s *shelf) show(ctx context.Context, t bus.Admin, ids []string) error {
	s.selection.IDs = ids
	var printErr error
	found, err := ops.Visit(ctx, t, s.selection, func(letter bus.DeadLetter) {
		printErr = cmp.Or(printErr, s.printLetter(letter))
	})
	if err == nil && found == 0 {
		return fmt.Errorf("%w among these %s: %q", errNoSuchLetter, s.holds, ids[0])
	}
	return cmp.Or(err, printErr)
}

func (s *shelf) printLetter(letter bus.DeadLetter) error {
	if s.json {
		var line bytes.Buffer
		if err := bus.WriteDeadLetter(&line, letter); err != nil {
			return err
		}
		return printJSON(&s.console, json.RawMessage(line.Bytes()))
	}
	msg := letter.Message
	rows := [][]string{
		{"ID", msg.UUID}, {"Topic", letter.Topic}, {"Group", cmp.Or(letter.Group, "-")},
		{"Attempts", strconv.Itoa(letter.Attempts)}, {"Since", timestamp(letter.DeadAt)}, {"Error", letter.Error},
	}
	for _, key := range slices.Sorted(maps.Keys(msg.Metadata)) {
		rows = append(rows, []string{"Metadata", key + "=" + msg.Metadata[key]})
	}
	rows = append(rows, nil, []string{"ATTEMPT", "FAILED", "ERROR"})
	for _, failure := range letter.History {
		rows = append(rows, []string{strconv.Itoa(failure.Attempt), timestamp(failure.At), failure.Error})
	}
	rows = append(rows, nil, []string{"PAYLOAD (" + count(len(msg.Payload), "byte") + ")"})
	for line := range strings.SplitSeq(indented(msg.Payload), "\n") {
		rows = append(rows, []string{"  " + line})
	}
	return s.table(rows...)
}

// indented lays out a payload, if it is JSON.
func indented(payload []byte) string {
	var laidOut bytes.Buffer
	if json.Indent(&laidOut, payload, "", "  ") != nil {
		return string(payload)
	}
	return laidOut.String()
}
