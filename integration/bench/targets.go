package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A metric is one figure of a sample.
type metric struct {
	name         string
	of           func(sample) float64
	moreIsBetter bool
}

var (
	rate       = metric{name: "msg/s", of: func(s sample) float64 { return s.Rate }, moreIsBetter: true}
	elapsed    = metric{name: "ms in all", of: func(s sample) float64 { return s.Millis }}
	cpu        = metric{name: "CPU µs/msg", of: func(s sample) float64 { return s.CPU }}
	allocs     = metric{name: "allocs/msg", of: func(s sample) float64 { return s.Allocs }}
	allocated  = metric{name: "B/msg", of: func(s sample) float64 { return s.Bytes }}
	lateMedian = metric{name: "median ms late", of: func(s sample) float64 { return s.LateMedian }}
	lateP99    = metric{name: "p99 ms late", of: func(s sample) float64 { return s.LateP99 }}
	latency    = metric{name: "median µs", of: func(s sample) float64 { return 1000 * s.LateMedian }}
	latencyP99 = metric{name: "p99 µs", of: func(s sample) float64 { return 1000 * s.LateP99 }}
	peakHeap   = metric{name: "peak MiB", of: func(s sample) float64 { return s.PeakHeap }}
	firstStart = metric{name: "first start ms", of: func(s sample) float64 { return s.FirstStart }}
	restart    = metric{name: "restart ms", of: func(s sample) float64 { return s.Restart }}
	idleCPU    = metric{name: "idle CPU %", of: func(s sample) float64 { return s.IdleCPU }}
	firstPeak  = metric{name: "peak MiB, 1st half", of: func(s sample) float64 { return s.FirstPeak }}
	secondPeak = metric{name: "peak MiB, 2nd half", of: func(s sample) float64 { return s.SecondPeak }}
	growth     = metric{name: "growth", of: func(s sample) float64 { return s.SecondPeak / s.FirstPeak }}
)

// asGood reports whether a is at least as good as b.
func (m metric) asGood(a, b float64) bool {
	if m.moreIsBetter {
		return a >= b
	}
	return a <= b
}

// A spread sums up a metric over the rounds.
type spread struct {
	Min    float64 `json:"min"`
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}

func (m metric) over(samples []sample) spread {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = m.of(s)
	}
	slices.Sort(values)
	return spread{values[0], quantile(values, 0.5), values[len(values)-1]}
}

// quantile interpolates between the two nearest of the sorted values.
func quantile(sorted []float64, q float64) float64 {
	at := q * float64(len(sorted)-1)
	below, above := sorted[int(at)], sorted[int(math.Ceil(at))]
	return below + (above-below)*(at-math.Floor(at))
}

// A target is met if any one of its bounds holds.
type target []bound

// A bound asks that Reprise's median be as good as a multiple of another role's.
type bound struct {
	metric  metric
	times   float64
	against role
}

// A verdict is how a target came out.
type verdict struct {
	Target  string `json:"target"`
	Outcome string `json:"outcome"`
}

const (
	met      = "met"
	missed   = "MISSED"
	unjudged = "not judged" // a contender that it needs failed or was left out
)

// judge takes the ratio of Reprise to a role, which is zero if unknown.
func (t target) judge(ratio func(metric, role) float64) verdict {
	outcome := missed
	var texts []string
	for _, b := range t {
		sign := "≤"
		if b.metric.moreIsBetter {
			sign = "≥"
		}
		got := ratio(b.metric, b.against)
		limit := strings.TrimSpace(fmt.Sprintf("%gx %s", b.times, b.against))
		texts = append(texts, fmt.Sprintf("%s %s %s (%s)", b.metric.name, sign, limit, times(got)))
		if got == 0 && outcome != met {
			outcome = unjudged
		} else if got != 0 && b.metric.asGood(got, b.times) {
			outcome = met
		}
	}
	return verdict{strings.Join(texts, " or "), outcome}
}
