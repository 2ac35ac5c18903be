package rc

import (
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// spacing spreads frames evenly over time. The zero spacing holds nothing back.
type spacing struct {
	perSecond float64
	paidTo    clock.Time // the frames sent so far use up the time until then
}

// spacingCredit is how much unused time is made up for.
const spacingCredit = time.Millisecond

// Space keeps the frames of the requester to a rate, or with 0 to none. It is for
// messages that are so long that pacing their starts is not enough.
func (r *Requester) Space(framesPerSecond float64) { r.spacing = spacing{perSecond: framesPerSecond} }

func (s *spacing) allowance(now clock.Time) int {
	switch {
	case s.perSecond == 0:
		return math.MaxInt
	case now < s.paidTo:
		return 0
	}
	return 1 + int(min(now.Sub(s.paidTo), spacingCredit).Seconds()*s.perSecond)
}

func (s *spacing) deadline(now clock.Time) clock.Time {
	if s.paidTo > now {
		return s.paidTo
	}
	return clock.Never
}

func (s *spacing) sent(now clock.Time, frames int) {
	if s.perSecond != 0 {
		cost := time.Duration(min(float64(frames)/s.perSecond, time.Hour.Seconds()) * 1e9)
		s.paidTo = max(s.paidTo, now.Add(-spacingCredit)).Add(cost)
	}
}
