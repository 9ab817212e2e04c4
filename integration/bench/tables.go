package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

func (r *report) printHeading(out io.Writer) {
	fmt.Fprintf(out, "%s\n%s\nRounds: %d. Scale: %g. Figures are medians.\n",
		r.Machine, strings.Join(r.Versions, ", "), r.Rounds, r.Scale)
}

func (r *rowResult) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %s (%s messages)\n", r.Name, r.Title, grouped(r.Messages))
	details := slices.Concat(r.row.details, []metric{cpu, allocs, allocated})
	heading := []string{"", r.Metric, "min–max"}
	for _, m := range details {
		heading = append(heading, m.name)
	}
	lines := [][]string{append(heading, "setting")}
	for _, s := range r.Standings {
		line := make([]string, len(heading))
		line[0], line[1] = s.Name, "FAILED"
		if s.Failure == "" {
			line[1], line[2] = figure(s.Result.Median), figure(s.Result.Min)+"–"+figure(s.Result.Max)
			for i, m := range details {
				line[3+i] = figure(m.over(s.Samples).Median)
			}
		}
		lines = append(lines, append(line, strings.TrimSpace(s.Setting+"  "+s.Failure)))
	}
	printTable(out, lines)
}

func (r *report) printSummary(out io.Writer) {
	fmt.Fprint(out, "\n== Reprise against its targets\n\n")
	lines := [][]string{{"row", "reprise", "to best peer", "to bare", "outcome", "target (measured)"}}
	for _, row := range r.Rows {
		result := absent
		if median := row.best(row.row.metric, subject); median != 0 {
			result = figure(median) + " " + row.Metric
		}
		line := []string{row.Name, result, times(row.ToPeer), times(row.ToBare)}
		if len(row.Verdicts) == 0 {
			lines = append(lines, append(line, absent, absent))
		}
		for _, v := range row.Verdicts {
			lines = append(lines, append(line, v.Outcome, v.Target))
			line = make([]string, len(line))
		}
	}
	printTable(out, lines)
}

func printTable(out io.Writer, lines [][]string) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, line := range lines {
		fmt.Fprintln(table, "  "+strings.Join(line, "\t"))
	}
	table.Flush()
}

const absent = "-"

func times(ratio float64) string {
	if ratio == 0 {
		return absent
	}
	return fmt.Sprintf("%.2fx", ratio)
}

// figure drops the decimals of a large value.
func figure(value float64) string {
	switch {
	case value < 10:
		return fmt.Sprintf("%.2f", value)
	case value < 100:
		return fmt.Sprintf("%.1f", value)
	default:
		return grouped(int(value + 0.5))
	}
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
