package scenario

import "time"

// Search describes a search for what a collector can ingest, which package bench runs.
type Search struct {
	// For is GoalRate by default.
	For Goal
	// Trial is how long each rate is offered: one second by default, and at least
	// 10 ms. The trial that confirms the answer is twice as long, and at least a second.
	// For a burst it is the silence before each, in which the collector has to recover.
	Trial time.Duration
	// Repeat is the number of searches for each workload, up to 100: one by default.
	// The answer is their median, or the lower of the two in the middle.
	Repeat int
	// Loss is the share of frames that a trial may lose and still pass, below 1.
	Loss float64
	// Sweep has dimensions such as "size=8,64,1024", and every combination of their
	// values is searched. The names are those of the flags, which `rocegen bench --help` lists.
	// Without an Options.Primitive, one is chosen that the sweep applies to.
	Sweep []string
	// Consumed is a command for sh that prints how many reports the collector's program has taken so far.
	// A trial then passes only if that has risen by what was sent. Count does the same in Go.
	Consumed string
	Count    func() (uint64, error)
	// Label names the run in the result and its reports, and Flags tells there how it was started.
	Label, Flags string

	// OnStatus, if set, is told of each trial before it starts.
	OnStatus func(SearchStatus)
	// OnTrial, if set, is handed the lines that each finished trial adds to the table of trials.
	OnTrial func(lines string)
}

// SearchStatus is what a search is doing. Rates are frames a second.
type SearchStatus struct {
	// Workload counts from 0.
	Workload, Workloads int
	// Done is an estimate, from 0 to 1.
	Done float64
	// Rate and Confirming are those of the present trial.
	Rate       float64
	Confirming bool
	// Burst, if not 0, is the frames of the present trial.
	Burst uint64
	// Trials have finished, and Best is the highest rate of this workload that passed.
	Trials int
	Best   float64
}

// Gate is what every answer of a search must reach. The zero Gate passes all.
// Any other fails a rate that is not confirmed, and a spread that straddles it.
type Gate struct {
	// MinRate is in MinRateUnit, which is FramesPerSecond by default.
	MinRate     float64
	MinRateUnit RateUnit
	// MaxRegression, if set, is the share of an earlier rate that may be lost, below
	// 1. Only a comparison uses it, and fails it unless the collector limited both results.
	MaxRegression *float64
}
