package search

import (
	"fmt"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// Gate is what a result must reach. The zero Gate passes all. Any other passes only
// what has been shown: a confirmed rate, with its whole spread on the right side.
type Gate scenario.Gate

// Check returns why a result fails the gate's MinRate.
func (g Gate) Check(r *Result) (failures []string) {
	if g.MinRate > 0 && r.Incomplete {
		return []string{fmt.Sprintf("the result is incomplete, so it cannot pass %v", option.MinRate)}
	}
	for _, p := range r.Points() {
		if why := g.shortfall(&p.Answer); why != "" {
			failures = append(failures, fmt.Sprintf("%v: %s", p.Workload, why))
		}
	}
	return failures
}

// shortfall returns why an answer does not pass MinRate, or "".
func (g Gate) shortfall(a *Answer) string {
	lowest, highest := a.Extremes()
	switch {
	case g.MinRate == 0:
	case a.BurstRange[1] > 0:
		return fmt.Sprintf("a burst search finds no rate, so it cannot pass %v", option.MinRate)
	case highest < g.MinRate:
		return fmt.Sprintf("%sframes/s is below %v %sframes/s (limited by: %s)",
			units.SI(a.Frames), option.MinRate, units.SI(g.MinRate), a.LimitedBy)
	case !a.Confirmed:
		return fmt.Sprintf("inconclusive: no long trial confirmed the rate, so it cannot pass %v", option.MinRate)
	case lowest < g.MinRate:
		return fmt.Sprintf("inconclusive: the searches gave %sto %sframes/s, on both sides of %v",
			units.SI(lowest), units.SI(highest), option.MinRate)
	}
	return ""
}

// regression returns why a change does not pass MaxRegression, or "".
func (g Gate) regression(was, is *Answer) string {
	if g.MaxRegression == nil {
		return ""
	}
	const rounding = 1e-9
	kept := 1 - *g.MaxRegression - rounding
	wasLowest, wasHighest := was.Extremes()
	isLowest, isHighest := is.Extremes()
	sought := LosslessRate
	if was.BurstRange[1] > 0 {
		sought = LongestBurst
	}
	switch {
	case isHighest < kept*wasLowest:
		return fmt.Sprintf("the %s fell by %.1f%%, more than %v %g%%",
			sought, 100*(1-is.Figure()/was.Figure()), option.MaxRegression, 100**g.MaxRegression)
	case !was.Confirmed || !is.Confirmed:
		return fmt.Sprintf("inconclusive: a rate was not confirmed by a long trial, so %v cannot be checked",
			option.MaxRegression)
	case was.LimitedBy != Collector || is.LimitedBy != Collector:
		return fmt.Sprintf("inconclusive: %v needs two runs that the collector limited, "+
			"and the limits were %s, then %s; drop %v, or give the sender more queues",
			option.MaxRegression, was.LimitedBy, is.LimitedBy, option.Rate)
	case isLowest < kept*wasHighest:
		return fmt.Sprintf("inconclusive: the searches gave %sto %s before and %sto %s after, "+
			"on both sides of %v; use quieter hosts or a longer %v", units.SI(wasLowest),
			units.SI(wasHighest)+was.Unit(), units.SI(isLowest), units.SI(isHighest)+is.Unit(),
			option.MaxRegression, option.Trial)
	}
	return ""
}
