package search

import (
	"fmt"
	"time"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
)

// GoodputTrials is the plan for messages that only the reliable transport can carry. That
// finds its own rate, so one trial opens its window, and a long one gives the answer.
type GoodputTrials struct {
	Trial time.Duration
	// Ceiling, if not 0, is the highest rate to offer.
	Ceiling float64
}

// Next implements Plan.
func (g GoodputTrials) Next(trials []Trial) (Step, bool) {
	if len(trials) == 0 {
		return Step{Rate: g.Ceiling, Duration: g.Trial}, true
	}
	return Step{Rate: g.Ceiling, Duration: confirmFor(g.Trial), Confirming: true}, len(trials) == 1
}

// Done implements Plan.
func (GoodputTrials) Done(trials []Trial) float64 { return float64(len(trials)) / (1 + confirmLength) }

func goodputAnswer(trials []Trial, finished bool) Answer {
	a := Answer{LimitedBy: Unknown, Evidence: "the run ended early"}
	if len(trials) == 0 {
		return a
	}
	last := &trials[len(trials)-1]
	a.Frames = last.Delivered
	a.Range = [2]float64{a.Frames, a.Frames}
	a.Confirmed = last.Confirming
	switch {
	case !finished:
	case last.Verdict == Pass:
		a.LimitedBy = Sender
		a.Evidence = fmt.Sprintf("all of %sframes/s were delivered, the most that the sender was to offer; "+
			"raise or drop %v", units.SI(last.Offered), option.Rate)
	default:
		a.LimitedBy = last.Verdict.Blames()
		a.Evidence = last.Evidence()
	}
	return a
}
