package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A Report says what became of the messages of one run.
type Report struct {
	Seed uint64
	Took time.Duration

	Accepted  int // Publish said that they were stored
	Handled   int // of those, a handler succeeded
	Dead      int // of the others, found among the dead letters
	DeadEarly int // of those, the ones that had attempts left

	Lost    []string // the IDs of accepted messages that were not found
	Parked  []string // the IDs of parked messages
	Damaged int      // arrived with an ID or payload that nobody published

	// Duplicates counts every success and dead letter of a message after its first.
	Duplicates int
	// Refusals counts, by error, the messages that Publish did not accept. They may arrive or not.
	Refusals map[string]int

	Recoveries []Recovery // one for each fault that struck, in order
}

// A Recovery times one fault.
type Recovery struct {
	Fault  string
	Lasted time.Duration // how long [Fault.Strike] took; the others count from its end

	// Resumed is the time until a newly published message was handled.
	Resumed time.Duration
	// CaughtUp is the time until every earlier message, and a hundred new ones, had had their last
	// attempt. It is never less than the two retry delays.
	CaughtUp time.Duration
}

func (r Recovery) String() string {
	return fmt.Sprintf("%s: lasted %v, resumed after %v, caught up after %v", r.Fault, round(r.Lasted), round(r.Resumed), round(r.CaughtUp))
}

// Err is nil if every accepted message was handled or is a dead letter, and none is parked or damaged.
func (r *Report) Err() error {
	var errs []error
	note := func(what string, ids []string) {
		if len(ids) > 0 {
			errs = append(errs, fmt.Errorf("%d messages were %s, starting with %v", len(ids), what, ids[:min(len(ids), 20)]))
		}
	}
	note("lost", r.Lost)
	note("parked", r.Parked)
	if r.Damaged > 0 {
		errs = append(errs, fmt.Errorf("%d messages were damaged", r.Damaged))
	}
	return errors.Join(errs...)
}

// String gives the totals, and the median and worst times for each kind of fault.
func (r *Report) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "seed %d, %d faults in %v\n", r.Seed, len(r.Recoveries), r.Took.Round(time.Second))
	fmt.Fprintf(&out, "accepted %d, handled %d, dead letters %d (%d early), lost %d, parked %d, damaged %d, duplicates %d\n",
		r.Accepted, r.Handled, r.Dead, r.DeadEarly, len(r.Lost), len(r.Parked), r.Damaged, r.Duplicates)
	for _, reason := range slices.Sorted(maps.Keys(r.Refusals)) {
		fmt.Fprintf(&out, "not accepted %d: %s\n", r.Refusals[reason], reason)
	}

	kinds := map[string][]Recovery{}
	for _, recovery := range r.Recoveries {
		kinds[recovery.Fault] = append(kinds[recovery.Fault], recovery)
	}
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault (median / worst)\tcount\tlasted\tresumed after\tcaught up after")
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		var lasted, resumed, caughtUp []time.Duration
		for _, r := range kinds[name] {
			lasted, resumed, caughtUp = append(lasted, r.Lasted), append(resumed, r.Resumed), append(caughtUp, r.CaughtUp)
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", name, len(lasted), spread(lasted), spread(resumed), spread(caughtUp))
	}
	_ = table.Flush() // A Builder does not fail.
	return out.String()
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("%v / %v", round(times[len(times)/2]), round(times[len(times)-1]))
}

func round(d time.Duration) time.Duration { return d.Round(10 * time.Millisecond) }
