package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprisebus/reprise/bus"
	"github.com/reprisebus/reprise/middleware"
	"github.com/reprisebus/reprise/transports/rabbitmq"
)

const maxRetriesShown = 10_000

func (a *app) scheduleCommand() *cobra.Command {
	var delays []time.Duration
	var first, limit, unit time.Duration
	var multiplier float64
	var retries int
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Print a retry schedule, with the RabbitMQ tiers that it uses",
		Example: `  reprise schedule --delays 1s,30s,5m
  reprise schedule --exponential 500ms --multiplier 2 --max 1h --retries 15
  reprise schedule --quadratic 1s --retries 100`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			for _, d := range append([]time.Duration{first, limit, unit}, delays...) {
				if d < 0 || d > bus.MaxDelay {
					return misuse(fmt.Errorf("a delay must be from 0 to %v, not %v", bus.MaxDelay, d))
				}
			}
			switch {
			case retries < 1 || retries > maxRetriesShown:
				return misuse(fmt.Errorf("--retries must be from 1 to %d", maxRetriesShown))
			case multiplier <= 0 || math.IsNaN(multiplier):
				return misuse(errors.New("--multiplier must be more than 0"))
			case len(delays) > 0:
				return a.printSchedule(middleware.Delays(delays...))
			case unit > 0:
				return a.printSchedule(middleware.Quadratic(unit, retries))
			}
			return a.printSchedule(middleware.Exponential(first, multiplier, limit, retries))
		},
	}
	flags := cmd.Flags()
	flags.DurationSliceVar(&delays, "delays", nil, "the `delays`, one for each retry")
	flags.DurationVar(&first, "exponential", 0, "the first `delay` of an exponential schedule")
	flags.Float64Var(&multiplier, "multiplier", 2, "how an exponential schedule grows")
	flags.DurationVar(&limit, "max", 0, "the longest `delay` of an exponential schedule")
	flags.DurationVar(&unit, "quadratic", 0, "the `unit` of a schedule in which retry n waits n² units")
	flags.IntVar(&retries, "retries", 10, "how many retries an exponential or quadratic schedule has")
	cmd.MarkFlagsOneRequired("delays", "exponential", "quadratic")
	cmd.MarkFlagsMutuallyExclusive("delays", "exponential", "quadratic")
	cmd.MarkFlagsMutuallyExclusive("delays", "retries")
	cmd.MarkFlagsMutuallyExclusive("delays", "quadratic", "max")
	cmd.MarkFlagsMutuallyExclusive("delays", "quadratic", "multiplier")
	return cmd
}

// A step is one retry of a schedule.
type step struct {
	Retry int             `json:"retry"`
	Delay time.Duration   `json:"delay_ns"`
	Total time.Duration   `json:"total_ns"`
	Tiers []time.Duration `json:"tiers_ns"`
}

func (a *app) printSchedule(schedule middleware.Schedule) error {
	var steps []step
	var total time.Duration
	for retry := 1; ; retry++ {
		delay, ok := schedule(retry)
		if !ok {
			break
		}
		if total += delay; total < 0 {
			return misuse(fmt.Errorf("retry %d would come after more than 290 years; set --max, or fewer --retries", retry))
		}
		steps = append(steps, step{retry, delay, total, rabbitmq.Tiers(delay)})
	}
	if a.json {
		return printJSON(&a.console, steps)
	}
	rows := [][]string{{"RETRY", "DELAY", "TOTAL", "TIERS"}}
	for _, s := range steps {
		var tiers []string
		for _, ttl := range s.Tiers {
			tiers = append(tiers, ttl.String())
		}
		rows = append(rows, []string{strconv.Itoa(s.Retry), s.Delay.String(), s.Total.String(), cmp.Or(strings.Join(tiers, " + "), "-")})
	}
	return a.table(rows...)
}
