package main

import (
	"context"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestTheMemoryRowMeasuresEveryContender(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	opts := parseFlags([]string{"-rows", "^memory/flow", "-scale", "0.001", "-rounds", "2", "-json", file})
	var out strings.Builder
	report, err := bench(t.Context(), opts, backends(), &out)
	require.NoError(t, err)

	require.Len(t, report.Rows, 1)
	row := report.Rows[0]
	require.Len(t, row.Standings, 4)
	for _, s := range row.Standings {
		require.Len(t, s.Samples, 2, s.Name)
		require.Positive(t, s.Result.Min, s.Name)
	}
	require.Contains(t, []string{met, missed}, row.Verdicts[0].Outcome)
	require.Contains(t, out.String(), times(row.ToPeer))

	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(saved), `"toBestPeer"`)
}

func TestAMishandledMessageFailsTheRun(t *testing.T) {
	for complaint, tamper := range map[string]func(message) []message{
		"1 of 30 messages never arrived": func(message) []message { return nil },
		"message 7 came again":           func(msg message) []message { return []message{msg, msg} },
		"not one that was published":     func(msg message) []message { return []message{{id: msg.id}} },
	} {
		t.Run(complaint, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := parseFlags([]string{"-scale", "0.0001"})
				report, err := bench(t.Context(), opts, []backend{faulty{tamper: tamper}}, io.Discard)
				require.ErrorContains(t, err, complaint)
				require.Equal(t, unjudged, report.Rows[0].Verdicts[0].Outcome)
			})
		})
	}
}

// faulty is the memory row with one contender, which tampers with message 7.
type faulty struct {
	inProcess
	tamper func(message) []message
}

func (f faulty) rows() []row {
	r := f.inProcess.rows()[0]
	r.contenders = []contender{{role: subject, open: func(ctx context.Context, r *run) (client, queue, error) {
		c, q, err := openChannel(ctx, r)
		return tampering{c, r.message(7).id, f.tamper}, q, err
	}}}
	return []row{r}
}

type tampering struct {
	client
	victim string
	tamper func(message) []message
}

func (c tampering) publish(ctx context.Context, msgs []message) error {
	if msgs[0].id == c.victim {
		msgs = slices.Concat(c.tamper(msgs[0]), msgs[1:])
	}
	return c.client.publish(ctx, msgs)
}

func TestSQLiteRowsRunAndReachTheDocs(t *testing.T) {
	dir := t.TempDir()
	page := filepath.Join(dir, "performance.md")
	const markers = "<!-- main -->\nold\n<!-- end -->\n<!-- wide -->\n<!-- end -->\n<!-- features -->\n<!-- end -->\n<!-- setting -->\n<!-- end -->\n"
	require.NoError(t, os.WriteFile(page, []byte(markers), 0o644))
	play := func(rows string) *report {
		opts := parseFlags([]string{"-rows", rows, "-slow", "-scale", "0.002", "-rounds", "1", "-json", filepath.Join(dir, "kept.json"), "-docs", dir})
		report, err := bench(t.Context(), opts, backends(), io.Discard)
		require.NoError(t, err)
		return report
	}
	main := play(`^sqlite/[^/]*$`)
	require.Len(t, main.Rows, 5)
	for _, row := range main.Rows {
		require.NotEqual(t, unjudged, row.Verdicts[0].Outcome, row.Name)
	}
	play(`^(memory|sqlite)/wide/(metadata|groups-20|topics|batches|ordered|retries|typed|otel|bridge|outbox|inbox)`)

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	require.NotContains(t, string(text), "old\n")
	require.Contains(t, string(text), main.Rows[0].against(peer), "a row of the earlier run")
	require.Contains(t, string(text), "| Work | Memory | SQLite |\n")
	require.Regexp(t, `\| A typed JSON topic \| Memory \| [\d,.]+ \([\d.]+x control\) \|`, string(text))

	drawn, err := os.ReadFile(filepath.Join(dir, "performance.svg"))
	require.NoError(t, err)
	var svg struct {
		Rects []struct{} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(drawn, &svg))
	require.Len(t, svg.Rects, 1+2*3, "the background, and three bars in each of two rows")
}
