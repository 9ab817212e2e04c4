// Bench measures Reprise beside its peers and beside the bare client, and says
// which of its targets it meets.
//
// A [backend] offers rows. A [row] is one [workload], the contenders that do it,
// and its targets. A [run] is one [contender] doing it once, on a fresh queue.
// To add a backend, write its file and name it in [backends].
//
// The exit status is 1 if a run fails, as it does when a message is lost. A
// missed target is only reported.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

type options struct {
	rows, only             regexp.Regexp
	slow                   bool
	rounds                 int
	scale                  float64
	patience               time.Duration
	json                   string
	cpuProfile, memProfile string
	docs                   string
}

func backends() []backend {
	return []backend{inProcess{}, &broker{}, &sqliteFiles{}, &postgresServer{}, &natsServer{}}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	opts := parseFlags(os.Args[1:])
	_, err := bench(ctx, opts, backends(), os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) *options {
	var o options
	all := regexp.MustCompile("")
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.TextVar(&o.rows, "rows", all, "run the rows whose names match this `regexp`")
	flags.TextVar(&o.only, "only", all, "run the contenders that match this `regexp`: reprise, control, watermill, gocloud, river, bare")
	flags.BoolVar(&o.slow, "slow", false, "include the SQL rows that take minutes: waiting, scheduled and steady")
	flags.IntVar(&o.rounds, "rounds", 5, "runs of each contender in each row")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the number of messages by this")
	flags.DurationVar(&o.patience, "patience", 15*time.Second, "fail a run that makes no progress for this long")
	flags.StringVar(&o.json, "json", "", "keep the results, with every sample, in this `file`; rows that are not run stay in it")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of Reprise's timed parts to this `file`")
	flags.StringVar(&o.memProfile, "memprofile", "", "write an allocation profile of Reprise's timed parts to this `file`")
	flags.StringVar(&o.docs, "docs", "", "rewrite the tables of performance.md, and its chart, in this `directory`")
	_ = flags.Parse(args) // It exits on an error.
	return &o
}

// bench plays the chosen rows, and prints each as it ends.
func bench(ctx context.Context, opts *options, backends []backend, out io.Writer) (*report, error) {
	if opts.rounds < 1 || opts.scale <= 0 || opts.patience <= 0 {
		return nil, errors.New("-rounds, -scale and -patience must be above zero")
	}
	scratch, err := os.MkdirTemp("", "reprise-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	s := &series{options: opts, out: out, scratch: scratch, report: newReport(opts), profiler: newProfiler(opts)}
	s.report.printHeading(out)
	var errs []error
	for _, b := range backends {
		errs = append(errs, s.playBackend(ctx, b))
	}
	if len(s.report.Rows) == 0 && errors.Join(errs...) == nil {
		return nil, errors.New("nothing matches -rows and -only; some rows also need -slow")
	}
	s.report.printSummary(out)
	return s.report, errors.Join(append(errs, s.report.failures(), s.keep(backends), s.profiler.save())...)
}

// A series is all the runs of one invocation.
type series struct {
	*options
	out      io.Writer
	scratch  string
	report   *report
	profiler *profiler
}

func (s *series) playBackend(ctx context.Context, b backend) error {
	rows := s.choose(b.rows())
	if len(rows) == 0 {
		return nil
	}
	description, err := b.start(ctx)
	if err != nil {
		return err
	}
	defer b.stop()
	s.report.Backends = append(s.report.Backends, description)
	fmt.Fprintf(s.out, "\n== %s\n", description)

	for _, r := range rows {
		result := s.playRow(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result.print(s.out)
		s.report.Rows = append(s.report.Rows, result)
	}
	return nil
}

// choose applies -rows, -only and -scale.
func (s *series) choose(rows []row) (chosen []row) {
	for _, r := range rows {
		r.contenders = slices.DeleteFunc(r.contenders, func(c contender) bool { return !s.only.MatchString(c.name) })
		r.messages, r.lead = max(int(float64(r.messages)*s.scale), 1), int(float64(r.lead)*s.scale)
		if s.rows.MatchString(r.name) && (s.slow || !r.slow) && len(r.contenders) > 0 {
			chosen = append(chosen, r)
		}
	}
	return chosen
}

// playRow interleaves the contenders, and starts each round with the next one,
// so that drift in the machine or the server falls on all alike.
func (s *series) playRow(ctx context.Context, r row) *rowResult {
	result := newRowResult(r)
	for round := range min(cmp.Or(r.rounds, s.rounds), s.rounds) {
		for turn := range r.contenders {
			i := (round + turn) % len(r.contenders)
			if standing := result.Standings[i]; standing.Failure == "" && ctx.Err() == nil {
				standing.record(s.play(ctx, r, r.contenders[i]))
			}
		}
	}
	result.judge()
	return result
}
