package search

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// Answer is what the trials of one workload add up to.
type Answer struct {
	Frames      float64 `json:"max_lossless_frames_per_second"`
	Reports     float64 `json:"max_lossless_reports_per_second"`
	WireGbps    float64 `json:"wire_gbps"`
	PayloadGbps float64 `json:"payload_gbps,omitempty"`
	// Paths is the whole paths a second among Reports, for postcards.
	Paths float64 `json:"max_lossless_paths_per_second,omitempty"`
	// ConsumedLatency is, for a ring with a head, that of the trial which gave the answer.
	ConsumedLatency *scenario.Latency `json:"consumed_latency_us,omitempty"`
	// Range runs from Frames to the lowest rate that never passed, or to Frames
	// again if there is none.
	Range     [2]float64 `json:"range_frames_per_second"`
	LimitedBy Limit      `json:"limited_by"`
	Evidence  string     `json:"evidence"`
	// Confirmed says that a longer trial passed at this rate.
	Confirmed bool `json:"confirmed"`
	// Noisy says that trials contradicted each other, so that Range matters.
	Noisy bool `json:"noisy"`
	// Spread is the lowest and the highest answer of several searches, of which Frames is the median.
	Spread [2]float64 `json:"spread_frames_per_second,omitzero"`

	// A burst search has these in place of Frames, Range and Spread.
	Burst       uint64    `json:"max_lossless_burst_frames,omitempty"`
	BurstRange  [2]uint64 `json:"range_burst_frames,omitzero"`
	BurstSpread [2]uint64 `json:"spread_burst_frames,omitzero"`
}

// Figure returns what the search sought: the frames of a burst, or frames a second.
func (a *Answer) Figure() float64 { return max(a.Frames, float64(a.Burst)) }

// Unit returns that of Figure.
func (a *Answer) Unit() string {
	if a.BurstRange[1] > 0 {
		return "frames"
	}
	return "frames/s"
}

// Bounds returns the range of Figure.
func (a *Answer) Bounds() (low, high float64) {
	return max(a.Range[0], float64(a.BurstRange[0])), max(a.Range[1], float64(a.BurstRange[1]))
}

// Conclude sets the answer from the trials. finished says that the plan ran to
// its end: only then is anyone named as the limit.
func (p *Point) Conclude(finished bool) {
	var answers []Answer
	first := 0
	for i, t := range p.Trials {
		if t.Search != p.Trials[first].Search {
			answers = append(answers, p.answer(p.Trials[first:i], true))
			first = i
		}
	}
	p.Answer = p.answer(p.Trials[first:], finished)
	p.Searches = nil
	if len(answers) > 0 {
		p.Searches = slices.Concat(answers, []Answer{p.Answer})
		p.Answer = median(p.Searches)
	}
	if best := p.Best(); best != nil && best.Consumption != nil {
		p.ConsumedLatency = best.ConsumedLatency
	}
}

// median returns the middle answer, or the lower of two, with the doubts of all.
func median(answers []Answer) Answer {
	sorted := slices.SortedStableFunc(slices.Values(answers), func(a, b Answer) int {
		return cmp.Compare(a.Figure(), b.Figure())
	})
	middle := sorted[(len(sorted)-1)/2]
	m := middle
	m.Spread = [2]float64{sorted[0].Frames, sorted[len(sorted)-1].Frames}
	m.BurstSpread = [2]uint64{sorted[0].Burst, sorted[len(sorted)-1].Burst}
	for _, a := range sorted {
		m.Confirmed = m.Confirmed && a.Confirmed
		m.Noisy = m.Noisy || a.Noisy
		if a.LimitedBy != middle.LimitedBy {
			m.LimitedBy = Unknown
			m.Evidence = "the searches disagree: " + middle.Evidence + ", but " + a.Evidence
		}
	}
	return m
}

// Extremes returns the lowest and the highest Figure of one search or of several.
func (a *Answer) Extremes() (lowest, highest float64) {
	switch {
	case a.Spread[1] > 0:
		return a.Spread[0], a.Spread[1]
	case a.BurstSpread[1] > 0:
		return float64(a.BurstSpread[0]), float64(a.BurstSpread[1])
	}
	return a.Figure(), a.Figure()
}

// answer returns what the trials of one search add up to.
func (p *Point) answer(trials []Trial, finished bool) (a Answer) {
	switch p.Measure {
	case LongestBurst:
		a = burstAnswer(trials, finished)
	case Goodput:
		a = goodputAnswer(trials, finished)
	default:
		a = rateAnswer(trials, finished)
	}
	if p.FramesPerReport > 0 {
		a.Reports = a.Frames / p.FramesPerReport
	}
	if p.WholePaths != nil {
		a.Paths = *p.WholePaths * a.Reports / dta.Hops
	}
	a.WireGbps = a.Frames * p.BitsPerFrame / 1e9
	a.PayloadGbps = a.Frames * p.PayloadBitsPerFrame / 1e9
	return a
}

func rateAnswer(trials []Trial, finished bool) Answer {
	b := bracketOf(trials)
	a := Answer{LimitedBy: Unknown}
	a.Frames, a.Confirmed = bestRate(trials, b)
	a.Range = [2]float64{a.Frames, max(a.Frames, b.low)}
	if b.high != nil {
		a.Range[1] = b.high.Offered
	}
	// Near the knee, which is the rate where failures begin, a trial may go either way without any noise.
	const near = 1.05
	a.Noisy = slices.ContainsFunc(trials, func(t Trial) bool { return t.Verdict != Pass && t.Offered*near < b.low })
	a.Evidence = "the run ended early, so the rate is only a lower bound"
	if finished {
		a.LimitedBy, a.Evidence = blame(trials, a.Frames)
	}
	// One of many senders passes by keeping to the timetable, even if few of the
	// keys were its own. It may not claim more than it sent.
	var achieved float64
	for _, t := range trials {
		if t.Verdict == Pass {
			achieved = max(achieved, t.Achieved)
		}
	}
	if achieved < leastReached*a.Frames {
		a.Frames = achieved
		a.Range[0] = achieved
	}
	return a
}

// bestRate returns the rate of the last trial if that confirmed it. Otherwise it returns the highest rate that passed
// and lies below every failure to confirm.
func bestRate(trials []Trial, b bracket) (rate float64, confirmed bool) {
	if n := len(trials); n > 0 && trials[n-1].Confirming && trials[n-1].Verdict == Pass {
		return trials[n-1].Offered, true
	}
	refuted := b.low + 1 // the lowest rate that a longer trial failed at
	for _, t := range trials {
		if t.Confirming && t.Verdict != Pass && !stalled(&t, trials) {
			refuted = min(refuted, t.Offered)
		}
	}
	for _, t := range trials {
		if t.Verdict == Pass && t.Offered < refuted && t.Offered >= rate {
			rate = t.Offered
		}
	}
	return rate, false
}

// blame names the limit from the failures just above the answer. Those far above
// may have another cause: a sender falls short of any rate that is high enough.
func blame(trials []Trial, answer float64) (Limit, string) {
	failures := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool {
		return t.Verdict == Pass || t.Offered <= answer
	})
	if len(failures) == 0 {
		return Sender, fmt.Sprintf("no trial failed up to %sframes/s, the most that the sender was to offer; "+
			"raise or drop %v", units.SI(answer), option.Rate)
	}
	// If the collector failed right above the answer, and also at a rate well above
	// it that the sender did reach, then the sender's shortfalls were only stalls.
	const near = 1.25
	justAbove := func(t Trial) bool { return t.Verdict.Blames().AtCollector() && t.Offered <= 1.1*answer }
	wellAbove := func(t Trial) bool { return t.Verdict.Blames().AtCollector() && t.Achieved > near*answer }
	if slices.ContainsFunc(failures, justAbove) && slices.ContainsFunc(failures, wellAbove) {
		failures = slices.DeleteFunc(failures, func(t Trial) bool { return t.Verdict == Short })
	}
	slices.SortStableFunc(failures, func(a, b Trial) int { return cmp.Compare(a.Offered, b.Offered) })
	edge := max(failures[0].Offered, bracketOf(trials).low) * near
	failures = slices.DeleteFunc(failures, func(t Trial) bool { return t.Offered > edge })
	votes := map[Limit]int{}
	for _, t := range failures {
		votes[t.Verdict.Blames()]++
	}
	for _, t := range failures {
		if limit := t.Verdict.Blames(); 2*votes[limit] > len(failures) {
			return limit, t.Evidence()
		}
	}
	other := slices.IndexFunc(failures, func(t Trial) bool {
		return t.Verdict.Blames() != failures[0].Verdict.Blames()
	})
	return Unknown, "the failures disagree: " + failures[0].Evidence() + ", but " + failures[other].Evidence()
}

// Best returns the trial that gave the answer, or nil.
func (p *Point) Best() *Trial {
	for i, t := range slices.Backward(p.Trials) {
		gave := t.Verdict == Pass && t.Offered == p.Frames
		switch p.Measure {
		case LongestBurst:
			gave = t.Verdict == Pass && min(t.Burst, t.Sent) == p.Burst
		case Goodput:
			gave = t.Delivered == p.Frames
		}
		if gave {
			return &p.Trials[i]
		}
	}
	return nil
}
