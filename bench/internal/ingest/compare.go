package ingest

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/stored"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/internal/usage"
)

// Gate is what a result must reach. The zero Gate passes all.
type Gate struct {
	// MinRate is in frames a second.
	MinRate float64
	// MaxRegression is the share of the earlier rate that may be lost.
	MaxRegression *float64
}

// Check returns why a result fails the gate's MinRate.
func (g Gate) Check(r *Result) (failures []string) {
	if g.MinRate > 0 && r.Incomplete {
		return []string{"the result is incomplete, so it cannot pass Gate.MinRate"}
	}
	for _, p := range r.Points() {
		if p.Frames < g.MinRate {
			failures = append(failures, fmt.Sprintf("%v: %sframes/s is below Gate.MinRate %sframes/s (limited by: %s)",
				p.Workload, units.SI(p.Frames), units.SI(g.MinRate), p.LimitedBy))
		}
	}
	return failures
}

// Side is one result's part of a Difference.
type Side struct {
	Answer
	Latency Latency `json:"latency_us"`
}

// Difference is one workload in two results.
type Difference struct {
	Workload stored.Workload `json:"workload"`
	Before   Side            `json:"before"`
	After    Side            `json:"after"`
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
	c := &Comparison{Version: stored.Version, Failures: gate.Check(after.Bench)}
	for _, s := range []*Stored{before, after} {
		if s.Bench.Incomplete {
			c.Notes = append(c.Notes, s.Name+" is incomplete")
			if gate.MaxRegression != nil {
				c.Failures = append(c.Failures, s.Name+" is incomplete, so Gate.MaxRegression cannot be checked")
			}
		}
	}
	for i, was := range before.Bench.Points() {
		is := after.Bench.Points()[i]
		d := Difference{Workload: is.Workload, Before: sideOf(&was), After: sideOf(&is)}
		change := is.Frames/was.Frames - 1
		if was.Frames >= 1 {
			const rounding = 1e-9
			d.Change = &change
			if gate.MaxRegression != nil && -change > *gate.MaxRegression+rounding {
				c.Failures = append(c.Failures,
					fmt.Sprintf("%v: the rate fell by %.1f%%, more than Gate.MaxRegression %g%%",
						is.Workload, -100*change, 100**gate.MaxRegression))
			}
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
