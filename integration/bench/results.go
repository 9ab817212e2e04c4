package main

import (
	"errors"
	"fmt"
	"time"
)

// A report is everything that one invocation found. It is also the JSON format.
type report struct {
	Started  time.Time    `json:"started"`
	Machine  string       `json:"machine"`
	Versions []string     `json:"versions"`
	Backends []string     `json:"backends"`
	Rounds   int          `json:"rounds"`
	Scale    float64      `json:"scale"`
	Rows     []*rowResult `json:"rows"`
}

func newReport(opts *options) *report {
	return &report{Started: time.Now(), Machine: machine(), Versions: versions(), Rounds: opts.rounds, Scale: opts.scale}
}

func (r *report) failures() error {
	var errs []error
	for _, row := range r.Rows {
		for _, s := range row.Standings {
			if s.Failure != "" {
				errs = append(errs, fmt.Errorf("%s: %s: %s", row.Name, s.Name, s.Failure))
			}
		}
	}
	return errors.Join(errs...)
}

// A rowResult is how a row came out. Its ratios are Reprise's median over the other's.
type rowResult struct {
	Name      string      `json:"name"`
	Title     string      `json:"title"`
	Messages  int         `json:"messages"`
	Metric    string      `json:"metric"`
	Standings []*standing `json:"contenders"`
	ToPeer    float64     `json:"toBestPeer,omitzero"`
	ToBare    float64     `json:"toBare,omitzero"`
	Verdicts  []verdict   `json:"targets"`

	row row
}

// A standing is how one contender did in a row.
type standing struct {
	Role    role     `json:"role"`
	Name    string   `json:"name"`
	Setting string   `json:"setting"`
	Result  spread   `json:"result,omitzero"` // of the row's metric
	Samples []sample `json:"samples"`
	Failure string   `json:"failure,omitzero"` // ends its part in the row, and voids its samples
}

func newRowResult(r row) *rowResult {
	result := &rowResult{Name: r.name, Title: r.title, Messages: r.messages, Metric: r.metric.name, row: r}
	for _, c := range r.contenders {
		result.Standings = append(result.Standings, &standing{Role: c.role, Name: c.name, Setting: c.setting})
	}
	return result
}

func (s *standing) record(measured sample, err error) {
	if err != nil {
		s.Samples, s.Failure = nil, err.Error()
		return
	}
	s.Samples = append(s.Samples, measured)
}

// judge sums up the samples.
func (r *rowResult) judge() {
	for _, s := range r.Standings {
		if len(s.Samples) > 0 {
			s.Result = r.row.metric.over(s.Samples)
		}
	}
	r.ToPeer, r.ToBare = r.ratio(r.row.metric, peer), r.ratio(r.row.metric, bare)
	for _, t := range r.row.targets {
		r.Verdicts = append(r.Verdicts, t.judge(r.ratio))
	}
}

// ratio compares Reprise with the best of a role. It is zero if either is unknown.
func (r *rowResult) ratio(m metric, against role) float64 {
	if against == nobody {
		return r.best(m, subject)
	}
	if other := r.best(m, against); other != 0 {
		return r.best(m, subject) / other
	}
	return 0
}

// best returns the best median in a role. It is zero if the role is empty, or if
// one that failed might have been the best.
func (r *rowResult) best(m metric, among role) (best float64) {
	for _, s := range r.Standings {
		if s.Role != among {
			continue
		}
		if len(s.Samples) == 0 {
			return 0
		}
		if median := m.over(s.Samples).Median; best == 0 || m.asGood(median, best) {
			best = median
		}
	}
	return best
}

// leader returns the contender whose median is the best in a role, if that is known.
func (r *rowResult) leader(among role) *standing {
	best := r.best(r.row.metric, among)
	for _, s := range r.Standings {
		if best != 0 && s.Role == among && s.Result.Median == best {
			return s
		}
	}
	return nil
}
