package search

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Side is one result's part of a Difference.
type Side struct {
	Answer
	Latency scenario.Latency `json:"latency_us"`
}

// Difference is one workload in two results.
type Difference struct {
	Workload scenario.Workload `json:"workload"`
	Before   Side              `json:"before"`
	After    Side              `json:"after"`
	// Change is After's rate over Before's, less 1. It is nil if Before has none.
	Change *float64 `json:"change"`
}

// Comparison is the result of bench compare.
type Comparison struct {
	Version     int          `json:"version"`
	Differences []Difference `json:"differences"`
	// Notes are reasons to read the differences with care.
	Notes    []string `json:"notes,omitempty"`
	Failures []string `json:"failures,omitempty"`
	Error    string   `json:"error,omitempty"`
}

func sideOf(p *Point) Side {
	s := Side{Answer: p.Answer}
	if best := p.Best(); best != nil {
		s.Latency = best.Latency
	}
	return s
}

// Compare sets two results of bench side by side, and holds the later to the gate.
func Compare(before, after *Stored, gate Gate) (*Comparison, error) {
	if err := alike(before, after); err != nil {
		return nil, err
	}
	if before.Bench == nil {
		return nil, usage.Errorf("%s is a result of send, and compare takes those of bench", before.Name)
	}
	if before.Shard != after.Shard {
		return nil, usage.Errorf("%s and %s are different shares of a workload; "+
			"compare what `rocegen bench merge` makes of all shards", before.Name, after.Name)
	}
	c := &Comparison{Version: result.Version, Failures: gate.Check(after.Bench)}
	for _, s := range []*Stored{before, after} {
		if s.Bench.Incomplete {
			c.Notes = append(c.Notes, s.Name+" is incomplete")
			if gate.MaxRegression != nil {
				c.Failures = append(c.Failures, fmt.Sprintf("%s is incomplete, so %v cannot be checked",
					s.Name, option.MaxRegression))
			}
		}
	}
	for i, was := range before.Bench.Points() {
		is := after.Bench.Points()[i]
		d := Difference{Workload: is.Workload, Before: sideOf(&was), After: sideOf(&is)}
		if was.Figure() >= 1 {
			change := is.Figure()/was.Figure() - 1
			d.Change = &change
		}
		if why := gate.regression(&was.Answer, &is.Answer); why != "" {
			c.Failures = append(c.Failures, fmt.Sprintf("%v: %s", is.Workload, why))
		}
		if was.LimitedBy != Collector || is.LimitedBy != Collector {
			c.Notes = append(c.Notes,
				fmt.Sprintf("%v: the collector was not the limit in both, so the change may not be the collector's",
					is.Workload))
		}
		if was.Noisy || is.Noisy {
			c.Notes = append(c.Notes, fmt.Sprintf("%v: a search was noisy; look at its range", is.Workload))
		}
		c.Differences = append(c.Differences, d)
	}
	return c, nil
}
