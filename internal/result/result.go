// Package result has what the results of send and of bench share: their header, the release that made
// them, histograms of latency, and the sums over sources and steps.
package result

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/scenario"
)

// Version is that of the result format.
const Version = 1

// Command names what wrote a result.
type Command string

// The commands.
const (
	Bench Command = "bench"
	Send  Command = "send"
)

// Header begins every stored result.
type Header struct {
	Version int     `json:"version"`
	Command Command `json:"command"`
	// Shard is I/N if this is one sender's part.
	Shard string `json:"shard,omitempty"`
	// Senders is how many parts were merged into this.
	Senders int `json:"senders,omitempty"`
	// Config is the run's settings, as a configuration file has them.
	Config json.RawMessage `json:"config,omitempty"`
}

// NewHeader returns the header of one sender's result.
func NewHeader(command Command, shard scenario.Shard) Header {
	h := Header{Version: Version, Command: command}
	if shard.Count > 1 {
		h.Shard = shard.String()
	}
	return h
}

// Sent is the result of send.
type Sent struct {
	Header
	scenario.Summary
	Error string `json:"error,omitempty"`
}

// SpreadOf sums up some sources, of which tell returns the rate and any error.
func SpreadOf[Source any](sources []Source, tell func(*Source) (rate float64, err string)) scenario.SourcesSpread {
	if len(sources) == 0 {
		return scenario.SourcesSpread{}
	}
	var rates []float64
	failed := 0
	for i := range sources {
		rate, err := tell(&sources[i])
		rates = append(rates, rate)
		if err != "" {
			failed++
		}
	}
	slices.Sort(rates)
	last := len(rates) - 1
	return scenario.SourcesSpread{
		Spread: &scenario.Spread{Min: rates[0], Median: rates[last/2], Max: rates[last]}, Failed: &failed,
	}
}

// AddSources adds senders to a summary, and sums all up.
func AddSources(s *scenario.Summary, sources []scenario.SourceSummary) {
	s.Sources = append(s.Sources, sources...)
	s.SourcesSpread = SpreadOf(s.Sources, func(s *scenario.SourceSummary) (float64, string) {
		return s.ReportsPerSecond, s.Error
	})
}

// AddSteps adds the steps of another sender to a sum, in the sum's memory.
func AddSteps(sum, steps []scenario.StepSummary) []scenario.StepSummary {
	for i := range steps {
		if i == len(sum) {
			sum = append(sum, scenario.StepSummary{})
		}
		addStep(&sum[i], &steps[i])
	}
	return sum
}

func addStep(s, d *scenario.StepSummary) {
	s.Seconds = max(s.Seconds, d.Seconds)
	s.OfferedReportsPerSecond += d.OfferedReportsPerSecond
	s.Reports += d.Reports
	s.FramesSent += d.FramesSent
	s.FramesAcked += d.FramesAcked
	s.FramesLost += d.FramesLost
	s.Retransmits += d.Retransmits
	s.NAKs += d.NAKs
	s.CNPs += d.CNPs
	if s.Seconds > 0 {
		s.ReportsPerSecond = float64(s.Reports) / s.Seconds
	}
	all := NewHistogram()
	all.Add(s.Histogram...)
	all.Add(d.Histogram...)
	s.Latency = all.Percentiles()
	s.Histogram = all.Buckets()
}

// Unopened returns the summary of a sender that did not get as far as its link.
func Unopened(o *scenario.Options) scenario.Summary {
	return scenario.Summary{
		Backend: string(cmp.Or(o.Link.Backend, scenario.Auto)), Transport: string(option.DefaultTransport(o)),
	}
}
