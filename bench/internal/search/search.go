package search

import (
	"math"
	"slices"
	"time"
)

// Step is a trial to run.
type Step struct {
	Rate     float64 // frames a second, or 0 for as fast as they go
	Duration time.Duration
	// Burst, if not 0, is the number of frames. Duration is then the silence before them.
	Burst      uint64
	Confirming bool
}

// Plan chooses trials. It keeps no state: the next follows from those so far.
type Plan interface {
	Next(trials []Trial) (step Step, more bool)
	// Done estimates how much of the plan the trials are, from 0 to 1.
	Done(trials []Trial) float64
}

const (
	firstRate, leastRate = 10_000, 100
	// mostRate is above what any link carries.
	mostRate = 1e10
	// resolution is how close the search brings a pass and a failure.
	resolution = 1.02
	growth     = 4

	// These two are times, in multiples of the length of a trial.
	confirmLength = 2  // the length of a confirming trial
	narrowBudget  = 18 // when narrowing ends, once a rate has passed

	// leastConfirm is the shortest trial that confirms a rate. leastDrain is 2% of it.
	leastConfirm = time.Second
)

// confirmFor returns the length of a confirming trial.
func confirmFor(trial time.Duration) time.Duration { return max(confirmLength*trial, leastConfirm) }

// Search narrows down the highest rate that passes, in a way modelled on RFC 2544.
//
// Noise can fail a trial but cannot pass one. So a pass overrules every failure
// at or below its rate, and a failure is believed only once it has come twice and
// a somewhat higher rate has failed too.
type Search struct {
	Trial time.Duration
	// Ceiling, if not 0, is the highest rate to offer.
	Ceiling float64
}

// bracket is what the trials say of where the limit lies.
type bracket struct {
	low      float64 // the highest rate that passed, or 0
	high     *Trial  // the lowest failure above low, or nil
	failures int     // at high's rate
}

// stalled reports whether a trial fell short of a rate that the sender has well
// exceeded in another. Such a trial is no pass, and says nothing of any limit
// unless it keeps happening at that rate.
func stalled(t *Trial, trials []Trial) bool {
	const mostStalls = 2
	exceeded := false
	stalls := 0
	for _, other := range trials {
		exceeded = exceeded || other.Achieved > 1.05*t.Offered
		if other.Verdict == Short && other.Offered == t.Offered {
			stalls++
		}
	}
	return t.Verdict == Short && exceeded && stalls <= mostStalls
}

func bracketOf(trials []Trial) (b bracket) {
	for _, t := range trials {
		if t.Verdict == Pass {
			b.low = max(b.low, t.Offered)
		}
	}
	for i, t := range trials {
		switch {
		case t.Offered <= b.low || stalled(&t, trials):
		case b.high == nil || t.Offered < b.high.Offered:
			b.high = &trials[i]
			b.failures = 1
		case t.Offered == b.high.Offered:
			b.failures++
		}
	}
	return b
}

// spent returns the time that the trials took, in trial lengths.
func (s Search) spent(trials []Trial) (lengths float64) {
	for _, t := range trials {
		lengths += (t.Seconds + t.DrainSeconds) / s.Trial.Seconds()
	}
	return lengths
}

// Done implements Plan.
func (s Search) Done(trials []Trial) float64 {
	if len(trials) > 0 && trials[len(trials)-1].Confirming {
		return 0.95
	}
	return 0.9 * min(1, s.spent(trials)/narrowBudget)
}

// Next implements Plan.
func (s Search) Next(trials []Trial) (Step, bool) {
	confirming := slices.IndexFunc(trials, func(t Trial) bool { return t.Confirming })
	if confirming < 0 {
		if rate := s.narrow(trials); rate > 0 {
			return Step{Rate: rate, Duration: s.Trial}, true
		}
		confirming = len(trials)
	}
	low := bracketOf(trials).low
	if low == 0 || confirming < len(trials) && trials[len(trials)-1].Verdict == Pass {
		return Step{}, false
	}
	rate := s.backOff(low, slices.DeleteFunc(slices.Clone(trials[confirming:]), func(t Trial) bool {
		return stalled(&t, trials)
	}))
	step := Step{Rate: rate, Duration: confirmFor(s.Trial), Confirming: true}
	return step, rate >= min(leastRate, low/2)
}

// backOff returns the rate to confirm after some failures to do so. Each takes a longer step down.
func (s Search) backOff(rate float64, failures []Trial) float64 {
	steps := []float64{0.985, 0.985, 0.96, 0.92, 0.82, 0.7, 0.5}
	sameRate := func(a, b Trial) bool { return a.Offered == b.Offered }
	for i, t := range slices.CompactFunc(failures, sameRate) {
		step := steps[min(i, len(steps)-1)]
		if i == 0 && t.Verdict == Loss && t.Delivered < 0.98*t.Achieved {
			// That is overload, which a buffer hid from the short trials. It hides less of a long one.
			step = min(step, (1+leastDrain/t.Seconds)/(1+leastDrain/s.Trial.Seconds()))
		}
		if i == 0 && t.Verdict == Unconsumed { // a program that had a backlog has shown its rate
			step = min(step, max(steps[len(steps)-1], t.Delivered/t.Offered))
		}
		rate *= step
	}
	return rate
}

// narrow returns the next rate, or 0 when it is time to confirm.
func (s Search) narrow(trials []Trial) float64 {
	b := bracketOf(trials)
	ceiling := float64(mostRate)
	if s.Ceiling > 0 {
		ceiling = s.Ceiling
	}
	if b.high == nil {
		if b.low >= ceiling {
			return 0
		}
		return min(ceiling, max(firstRate, b.low*growth))
	}
	high := b.high.Offered
	last := &trials[len(trials)-1]
	doubted := b.failures < 2
	triedHigher := slices.ContainsFunc(trials, func(t Trial) bool { return t.Offered > high })
	switch {
	case b.low > 0 && s.spent(trials) >= narrowBudget:
		return 0
	case b.high.Verdict == Short && b.high.Achieved > 0.8*high && high < ceiling && !triedHigher:
		return min(ceiling, 2*high) // if the sender goes faster there, it only stalled
	case b.low == 0 && doubted:
		return high
	case b.low == 0 && high <= leastRate:
		return 0
	case b.low == 0:
		return max(leastRate, high/growth)
	case doubted && (high <= b.low*resolution || high > 1.1*b.low && b.high.Delivered >= 0.8*high):
		return high // it is the bound, or it failed so mildly that noise is likely
	case high > b.low*resolution:
		// What an overloaded collector delivered is a good guess at what it can take.
		guess := b.high.Delivered
		middle := math.Sqrt(b.low * high)
		if guess < 0.9*b.high.Achieved && b.high.Verdict == Loss { // most of it was discarded after gaps
			return math.Round(middle)
		}
		if last.Offered == high && 0.97*guess > b.low*resolution && 0.97*guess < high/resolution {
			return math.Round(0.97 * guess)
		}
		if above := 1.04 * guess; above > b.low*resolution && above < middle {
			return math.Round(above)
		}
		return math.Round(middle)
	}
	return pastKnee(trials, b, ceiling)
}

// pastKnee returns a rate to try above the knee, where failures begin, or 0 if enough have been tried. Such trials show
// what overload does, and expose a knee that was only noise.
func pastKnee(trials []Trial, b bracket, ceiling float64) float64 {
	for _, past := range []struct{ from, try, to float64 }{{1.05, 1.1, 1.2}, {1.2, 1.5, 2}} {
		rate := min(ceiling, math.Round(b.low*past.try))
		seen := func(t Trial) bool { return t.Offered > b.low*past.from && t.Offered <= b.low*past.to }
		if rate > b.low*past.from && !slices.ContainsFunc(trials, seen) {
			return rate
		}
	}
	return 0
}

// Ladder is the plan for one of many senders. They cannot tell each other how a
// trial went, so all climb the same rates at the same times.
type Ladder struct {
	Trial time.Duration
	// Top, if not 0, is this sender's highest rate, reached in ten even steps.
	// Otherwise the rate doubles every other step, until three in a row have failed.
	Top float64
	// Share is this sender's part of the whole rate.
	Share float64
}

const ladderSteps = 10

// Done implements Plan.
func (l Ladder) Done(trials []Trial) float64 {
	if l.Top > 0 {
		return float64(len(trials)) / ladderSteps
	}
	return float64(len(trials)) / float64(len(trials)+ladderSteps/2)
}

// Next implements Plan.
func (l Ladder) Next(trials []Trial) (Step, bool) {
	n := len(trials)
	if l.Top > 0 {
		return Step{Rate: l.Top * (float64(n+1) / ladderSteps), Duration: l.Trial}, n < ladderSteps
	}
	const enough = 3
	rate := firstRate * math.Pow(2, float64(n)/2) * l.Share
	passing := n < enough || slices.ContainsFunc(trials[n-enough:], func(t Trial) bool { return t.Verdict == Pass })
	return Step{Rate: rate, Duration: l.Trial}, passing && rate < mostRate
}
