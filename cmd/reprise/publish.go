package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprisebus/reprise/bus"
)

const publishBatch = 500

// A publication is what the publish command was asked for.
type publication struct {
	*app
	file, id, key string
	metadata      []string
	after         time.Duration
}

func (a *app) publishCommand() *cobra.Command {
	p := &publication{app: a}
	cmd := &cobra.Command{
		Use:   "publish TOPIC [PAYLOAD]",
		Short: "Publish an argument, a file, or JSON Lines from standard input",
		Long: `Publish an argument or a file as one message, byte for byte.

With neither, each line of standard input is the payload of one message, and must be
JSON. All are read first, so a bad line publishes nothing.`,
		Example: `  reprise publish order.placed '{"id": 7}' --metadata tenant=acme
  reprise publish invoice.scanned --file invoice.pdf --after 15m
  reprise publish order.placed < orders.jsonl`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.connected(p.publish),
	}
	flags := cmd.Flags()
	flags.StringVarP(&p.file, "file", "f", "", "the `path` of the payload")
	flags.StringArrayVarP(&p.metadata, "metadata", "m", nil, "a `key=value` for every message; may be repeated")
	flags.StringVar(&p.id, "id", "", "the ID of a single message (default a new UUID)")
	flags.StringVar(&p.key, "key", "", "the ordering key")
	flags.DurationVar(&p.after, "after", 0, "deliver after this delay, such as 90s")
	return cmd
}

func (p *publication) publish(ctx context.Context, t bus.Admin, args []string) error {
	topic := args[0]
	payloads, err := p.payloads(ctx, args[1:])
	if err != nil {
		return err
	}
	msgs, err := p.messages(payloads)
	if err = cmp.Or(err, bus.CheckPublish(p.after, topic, msgs, t.MaxPayload())); err != nil {
		return err
	}
	published := 0
	for batch := range slices.Chunk(msgs, publishBatch) {
		err = bus.Outgoing{Topic: topic, Messages: batch, Scheduled: p.after > 0, Delay: p.after}.SendTo(ctx, t)
		if partly, ok := errors.AsType[*bus.PublishError](err); ok {
			published += partly.Total - len(partly.Failed)
		}
		if err != nil {
			break
		}
		published += len(batch)
	}
	return cmp.Or(err, p.report("published", published))
}

func (p *publication) payloads(ctx context.Context, args []string) ([][]byte, error) {
	switch {
	case len(args) > 0 && p.file != "":
		return nil, misuse(errors.New("give a payload or --file, not both"))
	case p.file != "":
		payload, err := os.ReadFile(p.file)
		return [][]byte{payload}, err
	case len(args) > 0 && args[0] != "-":
		return [][]byte{[]byte(args[0])}, nil
	}
	return readJSONLines(p.input(ctx))
}

func (p *publication) messages(payloads [][]byte) (msgs []*bus.Message, err error) {
	switch {
	case p.id != "" && len(payloads) > 1:
		return nil, misuse(fmt.Errorf("--id names one message, and there are %d", len(payloads)))
	case p.after < 0:
		return nil, misuse(errors.New("--after cannot be negative"))
	}
	for _, payload := range payloads {
		msg := bus.NewMessage(payload)
		msg.UUID = cmp.Or(p.id, msg.UUID)
		for _, pair := range p.metadata {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				return nil, misuse(fmt.Errorf("--metadata takes key=value, not %q", pair))
			}
			msg.Metadata.Set(key, value)
		}
		if p.key != "" {
			bus.SetKey(msg, p.key)
		}
		msgs = append(msgs, msg)
	}
	return msgs, nil
}

// readJSONLines returns the lines that are not blank.
func readJSONLines(r io.Reader) (lines [][]byte, err error) {
	text, err := io.ReadAll(asUTF8(r))
	if err != nil {
		return nil, err
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, misuse(fmt.Errorf("line %d is not UTF-8 text; save it as UTF-8, or publish any bytes with --file", i+1))
		}
		if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
			return nil, misuse(fmt.Errorf("line %d: %w; each line must be one whole JSON value, as jq -c writes them", i+1, err))
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil, misuse(errors.New("nothing to publish; give a payload, --file, or JSON Lines on standard input"))
	}
	return lines, nil
}

// asUTF8 follows a byte order mark, such as PowerShell writes.
func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }
