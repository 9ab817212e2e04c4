package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprisebus/reprise/bus"
)

// strayError is how a router gives up on a message that it has no pattern for.
const strayError = "is outside the group's patterns"

// Diagnose adds to a transport's own findings those that any transport can have: stale
// bindings, backlogs with no consumer, and parked messages.
func Diagnose(ctx context.Context, t bus.Admin, groups ...string) ([]bus.Finding, error) {
	status, err := t.Status(ctx, groups...)
	if err != nil {
		return nil, err
	}
	findings, err := t.Diagnose(ctx, groups...)
	if err != nil {
		return nil, err
	}
	for _, g := range status.Groups {
		if g.Ready > 0 && g.Consumers == 0 {
			findings = append(findings, warning(
				fmt.Sprintf("group %s has a backlog of %d and no consumer", g.Name, g.Ready),
				"start its service; if that is gone for good, drain the group and run: reprise retire "+shellWord(g.Name)))
		}
		stale, err := staleBindings(ctx, t, g)
		if errors.Is(err, bus.ErrBusy) {
			stale = []bus.Finding{warning("the bindings of group "+g.Name+" went unchecked: "+err.Error(), "run this again when that has finished")}
		} else if err != nil {
			return nil, err
		}
		findings = append(findings, stale...)
	}
	if status.Parked > 0 {
		findings = append(findings, warning(
			fmt.Sprintf("parked messages: %d", status.Parked),
			"see them with 'reprise parked list', declare a group that takes them, and run: reprise parked replay --all"))
	}
	return findings, nil
}

// staleBindings finds the patterns that bring a group messages which its service no longer takes.
func staleBindings(ctx context.Context, t bus.Transport, g bus.GroupStatus) (findings []bus.Finding, err error) {
	if g.Dead == 0 {
		return nil, nil
	}
	strays, example := map[string]int{}, ""
	for letter, err := range t.DeadLetters(ctx, g.Name, bus.ByError(strayError)) {
		if err != nil {
			return nil, err
		}
		example = letter.Topic
		for _, pattern := range g.Patterns {
			if bus.Match(pattern, letter.Topic) {
				strays[pattern]++
			}
		}
	}
	retire := "if no version of the service wants it, run: reprise retire " + shellWord(g.Name) + " "
	if example != "" && len(g.Patterns) == 0 {
		return []bus.Finding{warning(
			fmt.Sprintf("group %s may have a stale binding: it was sent %s, which its service does not take", g.Name, example),
			"find the pattern among its queue's bindings; "+retire+"PATTERN")}, nil
	}
	for _, pattern := range slices.Sorted(maps.Keys(strays)) {
		findings = append(findings, warning(
			fmt.Sprintf("group %s has the stale binding %s, which its service does not take; dead letters from it: %d", g.Name, pattern, strays[pattern]),
			retire+shellWord(pattern)))
	}
	return findings, nil
}

func warning(text, fix string) bus.Finding {
	return bus.Finding{Severity: bus.Warning, Text: text, Fix: fix}
}

// shellWord quotes a name, so that a fix can be pasted.
func shellWord(name string) string { return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'" }
