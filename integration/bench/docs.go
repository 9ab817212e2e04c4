package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// writeDocs draws the chart, and rewrites what lies between the markers of performance.md.
func (r *report) writeDocs(dir string) error {
	file := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var main, wide, features []*rowResult
	for _, row := range r.Rows {
		switch _, name, isWide := strings.Cut(row.Name, "/wide/"); {
		case !isWide:
			main = append(main, row)
		case len(slices.DeleteFunc(slices.Clone(r.Rows), func(other *rowResult) bool { return !strings.HasSuffix(other.Name, "/wide/"+name) })) > 1:
			wide = append(wide, row)
		default:
			features = append(features, row)
		}
	}
	machine, _, _ := strings.Cut(r.Machine, ", load") // That was of the latest run only.
	for name, text := range map[string]string{
		"main": mainTable(main), "wide": wideTable(wide), "features": featureTable(features),
		"setting": fmt.Sprintf("%s.\n\n%s.\n\n%s.\n", machine, strings.Join(r.Backends, ". "), strings.Join(r.Versions, ", ")),
	} {
		section := regexp.MustCompile(`(?s)<!-- ` + name + ` -->\n.*?<!-- end -->`)
		if !section.Match(page) {
			return fmt.Errorf("%s has no section between <!-- %s --> and <!-- end -->", file, name)
		}
		page = section.ReplaceAllLiteral(page, []byte("<!-- "+name+" -->\n"+text+"<!-- end -->"))
	}
	return cmp.Or(os.WriteFile(file, page, 0o644), os.WriteFile(filepath.Join(dir, "performance.svg"), chart(main), 0o644))
}

var transportNames = map[string]string{"memory": "Memory", "rabbitmq": "RabbitMQ", "sqlite": "SQLite", "postgres": "PostgreSQL", "nats": "NATS"}

func (r *rowResult) transport() string {
	backend, _, _ := strings.Cut(r.Name, "/")
	return transportNames[backend]
}

func mainTable(rows []*rowResult) string {
	lines := [][]string{{"Work", "Reprise (min–max)", "CPU µs, allocations", "Best peer", "Bare or control", "Target (measured)"}}
	for _, row := range rows {
		ours := row.leader(subject)
		if ours == nil {
			continue
		}
		var targets []string
		for _, v := range row.Verdicts {
			targets = append(targets, strings.ReplaceAll(v.Target, rate.name+" ", "")+": "+strings.Replace(v.Outcome, missed, "**missed**", 1))
		}
		unit := strings.TrimSuffix(" "+row.Metric, " "+rate.name)
		lines = append(lines, []string{
			row.transport() + ": " + row.Title,
			fmt.Sprintf("%s%s (%s–%s)", rounded(ours.Result.Median), unit, rounded(ours.Result.Min), rounded(ours.Result.Max)),
			rounded(cpu.over(ours.Samples).Median) + ", " + rounded(allocs.over(ours.Samples).Median),
			row.against(peer), cmp.Or(row.against(control), row.against(bare)), strings.Join(targets, "; "),
		})
	}
	return markdown(lines)
}

// against names the best of a role, with its result and Reprise's ratio to that.
func (r *rowResult) against(other role) string {
	best := r.leader(other)
	if best == nil {
		return ""
	}
	return fmt.Sprintf("%s %s: %s", best.Name, rounded(best.Result.Median), times(r.ratio(r.row.metric, other)))
}

// wideTable has a column for each transport.
func wideTable(rows []*rowResult) string {
	lines := [][]string{{"Work"}}
	put := func(row *rowResult, title string, m metric, compared bool) {
		column, line := slices.Index(lines[0], row.transport()), slices.IndexFunc(lines, func(line []string) bool { return line[0] == title })
		if column < 0 {
			column, lines[0] = len(lines[0]), append(lines[0], row.transport())
		}
		if line < 0 {
			line, lines = len(lines), append(lines, append([]string{title}, make([]string, len(transportNames))...))
		}
		lines[line][column] = row.cell(m, compared)
	}
	for _, row := range rows {
		put(row, row.heading(), row.row.metric, true)
		for _, m := range row.row.details {
			put(row, row.Title+": "+m.name, m, m.name == latencyP99.name)
		}
	}
	for i, line := range lines {
		lines[i] = line[:len(lines[0])]
	}
	return markdown(lines)
}

func featureTable(rows []*rowResult) string {
	lines := [][]string{{"Work", "On", "Reprise"}}
	for _, row := range rows {
		lines = append(lines, []string{row.heading(), row.transport(), row.cell(row.row.metric, true)})
	}
	return markdown(lines)
}

func (r *rowResult) heading() string {
	return strings.TrimSuffix(r.Title+": "+r.Metric, ": "+rate.name)
}

// cell is Reprise's median, perhaps with its ratio to whichever other role the row has.
func (r *rowResult) cell(m metric, compared bool) string {
	text := rounded(r.best(m, subject))
	for _, other := range []role{peer, bare, control} {
		if ratio := r.ratio(m, other); compared && ratio != 0 {
			return fmt.Sprintf("%s (%s %s)", text, times(ratio), strings.TrimPrefix(string(other), "best "))
		}
	}
	return text
}

// rounded keeps three digits.
func rounded(value float64) string {
	if value < 1000 {
		return figure(value)
	}
	unit := math.Pow(10, math.Floor(math.Log10(value))-2)
	return figure(math.Round(value/unit) * unit)
}

func markdown(lines [][]string) string {
	var text strings.Builder
	for _, line := range slices.Insert(lines, 1, slices.Repeat([]string{"---"}, len(lines[0]))) {
		text.WriteString("| " + strings.Join(line, " | ") + " |\n")
	}
	return text.String()
}
