package hook

import (
	"io"
	"time"
)

// The default and the least length of a trial, which the command's help shows.
const (
	DefaultTrial  = time.Second
	ShortestTrial = 10 * time.Millisecond
)

// SearchNames lists what a bench.Search can seek, the default first.
var SearchNames = []string{"rate", "burst"}

// CheckSweep returns what is wrong with a bench.Search's Sweep. Package bench sets it.
var CheckSweep func(dimensions []string) error

// Search is the extras of bench.Search.
type Search struct {
	// Flags and Rate go into the result: all flags, and the highest rate, as they were typed.
	Flags, Rate string
	// StartAt, if set, is when the timetable of many senders begins.
	StartAt time.Time
	// Connected is called before the first trial, and ended after the last.
	Connected func(Progress) (ended func())
	// Row is handed the lines that each finished trial adds to the table.
	Row func(text string)
}

// Progress is a search that is running. Its functions may be called from any goroutine.
type Progress struct {
	Status func() Status
	// Summary has the counts of all trials so far.
	Summary func() Summary
}

// Status is what a search is doing. Rates are frames a second.
type Status struct {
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

// Result is the extras of bench.Result, and the first two of them those of bench.Comparison.
type Result struct {
	// Error is the JSON field of that name.
	Error *string
	// ErrorKind is the error_kind that a stored result came with, or that merged ones agree on.
	ErrorKind string
	// Reword changes each sentence that may name an option.
	Reword func(change func(sentence string) string)

	// Sent is nil unless the result is one of send, which has none of the rest.
	Sent    *Summary
	Steps   []StepSummary
	Sources []SourceSummary
	// Trials counts those of the first workload.
	Trials int
	// Answers prints what the trials add up to, and Table the trials before that.
	Answers, Table func(w io.Writer)
}

// MaxRepeat is the most searches for one workload.
const MaxRepeat = 100
