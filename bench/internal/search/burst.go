package search

import (
	"fmt"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/units"
)

const (
	firstBurst = 16
	// burstResolution is how close the search brings a pass and a failure.
	burstResolution = 1.01
	// longestBurst is the seconds from which a burst is a steady load.
	longestBurst = 1
	// majority is how many trials of one length must agree.
	majority = 2
)

// BurstSearch narrows down the longest burst that passes, as RFC 2544's back-to-back test does.
//
// Noise can fail a burst, and it can also pass one: a sender that is held up gives the
// collector time to make room. So each length is decided by the best of three trials.
type BurstSearch struct {
	// Rest is the silence before each burst.
	Rest time.Duration
	// Rate, if not 0, is that of the frames within a burst.
	Rate float64
}

// burstBracket returns the trials that decided the longest burst that passes and the
// shortest that fails, or nil, and a length that is still undecided, or 0.
func burstBracket(trials []Trial) (low, high *Trial, undecided uint64) {
	var passes, failures int
	for i := range trials {
		t := &trials[i]
		undecided = t.Burst
		if t.Verdict == Pass {
			passes++
		} else {
			failures++
		}
		switch {
		case passes == majority:
			low = t
		case failures == majority:
			high = t
		default:
			continue
		}
		passes, failures, undecided = 0, 0, 0
	}
	return low, high, undecided
}

// Next implements Plan.
func (s BurstSearch) Next(trials []Trial) (Step, bool) {
	low, high, frames := burstBracket(trials)
	switch {
	case frames != 0:
	case low == nil && high == nil:
		frames = firstBurst
	case low == nil:
		frames = high.Burst / growth
	case high == nil && low.Seconds < longestBurst:
		frames = low.Burst * growth
	case high != nil && high.Burst > low.Burst+1 && float64(high.Burst) > burstResolution*float64(low.Burst):
		middle := math.Round(math.Sqrt(float64(low.Burst) * float64(high.Burst)))
		frames = max(low.Burst+1, uint64(middle))
	}
	return Step{Burst: frames, Duration: s.Rest, Rate: s.Rate}, frames != 0
}

// Done implements Plan.
func (BurstSearch) Done(trials []Trial) float64 {
	const usual = 30
	return min(0.95, float64(len(trials))/usual)
}

func burstAnswer(trials []Trial, finished bool) Answer {
	a := Answer{LimitedBy: Unknown, Evidence: "the run ended early, so the burst is only a lower bound"}
	low, high, _ := burstBracket(trials)
	if low != nil {
		a.Burst = min(low.Burst, low.Sent)
		a.Confirmed = finished
	}
	a.BurstRange = [2]uint64{a.Burst, a.Burst}
	if high != nil {
		a.BurstRange[1] = high.Burst
	}
	const near = 1.05
	for _, t := range trials {
		length := float64(t.Burst)
		failedBelow := t.Verdict != Pass && near*length < float64(a.Burst)
		passedAbove := t.Verdict == Pass && length > near*float64(a.BurstRange[1])
		a.Noisy = a.Noisy || finished && (failedBelow || passedAbove)
	}
	switch {
	case !finished:
	case high != nil:
		a.LimitedBy = high.Verdict.Blames()
		a.Evidence = high.Evidence()
	case low != nil:
		a.LimitedBy = Sender
		a.Evidence = fmt.Sprintf(
			"a burst of %.1f s lost nothing, so the collector keeps up with the sender's %sframes/s",
			low.Seconds, units.SI(low.Achieved))
	}
	return a
}
