package search

import (
	"fmt"
	"math"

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
		if why := g.shortfall(&p, r.Setup.LinkGbps); why != "" {
			failures = append(failures, fmt.Sprintf("%v: %s", p.Workload, why))
		}
	}
	return failures
}

// inUnit returns what one frame a second of a workload is in the gate's unit, and how to spell such a rate.
func (g Gate) inUnit(p *Point, linkGbps float64) (perFrame float64, spell func(float64) string) {
	with := func(unit string) func(float64) string {
		return func(rate float64) string { return units.SI(rate) + unit }
	}
	switch g.MinRateUnit {
	case scenario.ReportsPerSecond:
		return 1 / p.FramesPerReport, with("reports/s")
	case scenario.BitsPerSecond:
		return p.BitsPerFrame, with("b/s")
	case scenario.LinkShare:
		return p.BitsPerFrame / (1e9 * linkGbps), func(share float64) string {
			return fmt.Sprintf("%.3g%% of the link", 100*share)
		}
	}
	return 1, with("frames/s")
}

// shortfall returns why an answer does not pass MinRate, or "".
func (g Gate) shortfall(p *Point, linkGbps float64) string {
	perFrame, spell := g.inUnit(p, linkGbps)
	lowest, highest := p.Extremes()
	lowest, highest = lowest*perFrame, highest*perFrame
	switch {
	case g.MinRate == 0:
	case p.BurstRange[1] > 0:
		return fmt.Sprintf("a burst search finds no rate, so it cannot pass %v", option.MinRate)
	case math.IsInf(perFrame, 0) || math.IsNaN(perFrame):
		return fmt.Sprintf("the result does not tell its link's speed or its workload's cost, "+
			"so give %v in frames a second", option.MinRate)
	case highest < g.MinRate:
		return fmt.Sprintf("%s is below %v %s (limited by: %s)",
			spell(p.Frames*perFrame), option.MinRate, spell(g.MinRate), p.LimitedBy)
	case !p.Confirmed:
		return fmt.Sprintf("inconclusive: no long trial confirmed the rate, so it cannot pass %v", option.MinRate)
	case lowest < g.MinRate:
		return fmt.Sprintf("inconclusive: the searches gave %s to %s, on both sides of %v",
			spell(lowest), spell(highest), option.MinRate)
	}
	return ""
}

// Least spells MinRate with its unit.
func (g Gate) Least() string {
	_, spell := g.inUnit(new(Point), 0)
	return spell(g.MinRate)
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
	case !was.LimitedBy.AtCollector() || !is.LimitedBy.AtCollector():
		return fmt.Sprintf("inconclusive: %v needs two runs that the collector limited, "+
			"and the limits were %s, then %s; drop %v, or give the sender more queues",
			option.MaxRegression, was.LimitedBy, is.LimitedBy, option.Rate)
	case isLowest < kept*wasHighest:
		return fmt.Sprintf("inconclusive: the searches gave %.0f to %.0f %s before and %.0f to %.0f after, "+
			"on both sides of %v; use quieter hosts or a longer %v",
			wasLowest, wasHighest, was.Unit(), isLowest, isHighest,
			option.MaxRegression, option.Trial)
	}
	return ""
}
