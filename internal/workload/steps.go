package workload

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/scenario"
)

// Length returns the time of all steps together.
func (s *Schedule) Length() (sum time.Duration) {
	for _, step := range s.Steps {
		sum += step.Duration
	}
	return sum
}

// InReports returns the schedule with all its rates in reports a second. If it has steps,
// its Rate is then their mean.
func (s Schedule) InReports(convert func(scenario.Rate) (reportsPerSecond float64, err error)) (Schedule, error) {
	mean, err := convert(s.Rate)
	if err != nil {
		return s, err
	}
	length := s.Length()
	var steps []scenario.Step
	for _, step := range s.Steps {
		rate, err := convert(step.Rate)
		if err != nil {
			return s, err
		}
		steps = append(steps, scenario.Step{Rate: scenario.Rate{Value: rate}, Duration: step.Duration})
		mean += rate * step.Duration.Seconds() / length.Seconds()
	}
	s.Rate = scenario.Rate{Value: mean}
	s.Steps = steps
	return s, nil
}

// stepper is a Pacer's place among its steps. They begin at fixed times, so that a step
// which overloads the sender does not put off the next.
type stepper struct {
	all   []scenario.Step
	index int
	end   clock.Time // Never without steps
	// first is the number of the step's first report, and granted the most that Due has returned.
	first, granted uint64
}

// Step returns the index of the step that the reports of the last Due belong to.
func (p *Pacer) Step() int { return p.steps.index }

func (p *Pacer) beginStep(at clock.Time) {
	step := p.steps.all[p.steps.index]
	p.steps.end = at.Add(step.Duration)
	p.origin = at
	p.rate = step.Rate.Value / 1e9
	p.arrived = 0
	p.nextAt = 0
	p.lastAt = 0
}

// dueInSteps goes on to the next step only when the reports of this one are taken or
// written off, which is at most MostLag after its end.
func (p *Pacer) dueInSteps(now clock.Time, taken uint64) uint64 {
	s := &p.steps
	for {
		due := s.first
		if p.rate != 0 {
			due += p.dueAtRate(now, taken-min(taken, s.first))
		}
		s.granted = max(s.granted, due)
		owes := taken < due && now.Sub(s.end) < MostLag
		if now < s.end || owes || s.index == len(s.all)-1 {
			return due
		}
		s.index++
		s.first = min(taken, s.granted) // a source may skip past its limit, over the reports of others
		s.granted = s.first
		p.beginStep(s.end)
	}
}
