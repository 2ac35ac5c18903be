package workload

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/scenario"
)

// Schedule describes a timetable.
type Schedule struct {
	Rate    scenario.Rate
	Pattern scenario.Pattern
	// Burst is the number of reports in each of the Bursts.
	Burst int
	Seed  uint64
	// Steps, if there are any, take the place of Rate. Nothing is due after the last.
	Steps []scenario.Step
}

const (
	// MostLag is how far a sender may fall behind and still catch up. Time lost
	// beyond it is written off, so that no flood follows a stall.
	MostLag = 10 * time.Millisecond
	// grain is the least time between two wake-ups; faster rates go in batches.
	grain = 25 * time.Microsecond
)

// Pacer follows one timetable. Reports are numbered from 0.
type Pacer struct {
	rate    float64 // reports a nanosecond; 0 is no limit, or in a step a pause
	pattern scenario.Pattern
	burst   uint64
	origin  clock.Time
	// WrittenOff is the time that was lost beyond MostLag.
	WrittenOff time.Duration

	steps stepper

	random  *rand.Rand
	arrived uint64  // Poisson: reports that are due
	nextAt  float64 // Poisson: when the next is, in mean gaps since origin
	lastAt  float64
}

// NewPacer starts a timetable at now, with s's pattern and the given reports a second, or with
// its steps, whose rates are in reports.
func NewPacer(s Schedule, reportsPerSecond float64, now clock.Time) *Pacer {
	p := &Pacer{rate: reportsPerSecond / 1e9, pattern: s.Pattern, burst: 1, origin: now}
	p.random = rand.New(rand.NewPCG(s.Seed, 1))
	if s.Pattern == scenario.Bursts {
		p.burst = uint64(max(1, s.Burst))
	}
	p.steps.end = clock.Never
	if len(s.Steps) > 0 {
		p.steps.all = s.Steps
		p.beginStep(now)
	}
	return p
}

// Due returns how many reports should have been taken by now, given that taken
// have been.
func (p *Pacer) Due(now clock.Time, taken uint64) uint64 {
	if p.steps.all != nil {
		return p.dueInSteps(now, taken)
	}
	if p.rate == 0 {
		return math.MaxUint64
	}
	return p.dueAtRate(now, taken)
}

// dueAtRate is Due for the present rate, and counts from its first report.
func (p *Pacer) dueAtRate(now clock.Time, taken uint64) uint64 {
	next := p.atRate(taken)
	if late := now.Sub(next) - MostLag; late > 0 && next < p.steps.end {
		p.origin = p.origin.Add(late)
		p.WrittenOff += min(late, p.steps.end.Sub(next))
	}
	gaps := float64(max(0, min(now, p.steps.end-1).Sub(p.origin))) * p.rate
	if p.pattern != scenario.Poisson {
		return (uint64(gaps)/p.burst + 1) * p.burst
	}
	// At a rate that no sender reaches, drawing all that is due would take longer than sending.
	const mostAhead = 1 << 16
	for ; p.nextAt <= gaps && p.arrived < taken+mostAhead; p.arrived++ {
		p.lastAt = p.nextAt
		p.nextAt += p.random.ExpFloat64()
	}
	return p.arrived
}

// At returns when report i is due, or 0 without a rate. Under Poisson that is
// exact for the last report that is due and the next, and an estimate for others.
func (p *Pacer) At(i uint64) clock.Time {
	switch s := &p.steps; {
	case p.rate != 0:
		return min(p.atRate(i-min(i, s.first)), s.end)
	case s.all != nil:
		return s.end
	}
	return 0
}

func (p *Pacer) atRate(i uint64) clock.Time {
	gaps := float64(i / p.burst * p.burst)
	if p.pattern == scenario.Poisson && i >= p.arrived {
		gaps = p.nextAt + float64(i-p.arrived)
	} else if p.pattern == scenario.Poisson {
		gaps = p.lastAt - float64(p.arrived-1-i)
	}
	const longest = 1 << 62
	return p.origin.Add(time.Duration(min(math.Ceil(gaps/p.rate), longest)))
}

// End returns when the time of the first n reports is over, or 0 without a rate. A
// rate is true over that time, also where they all left in one burst at its start.
func (p *Pacer) End(n uint64) clock.Time {
	evenly := *p
	evenly.burst = 1
	return evenly.At(n)
}

// Wake returns when to come back for report i.
func (p *Pacer) Wake(now clock.Time, i uint64) clock.Time { return max(p.At(i), now.Add(grain)) }
