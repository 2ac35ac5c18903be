package result

import (
	"slices"

	"github.com/rocegen/rocegen/internal/sender"
)

// Crowd sums up the senders or reporters at many addresses. It is zero for one.
type Crowd struct {
	Spread *Spread `json:"spread_reports_per_second,omitempty"`
	Failed *int    `json:"sources_failed,omitempty"`
}

// Spread is the lowest, the middle and the highest of some rates.
type Spread struct {
	Min    float64 `json:"min"`
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}

// CrowdOf sums up some sources, of which tell returns the rate and any error.
func CrowdOf[Source any](sources []Source, tell func(*Source) (reportsPerSecond float64, err string)) Crowd {
	if len(sources) == 0 {
		return Crowd{}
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
	return Crowd{&Spread{Min: rates[0], Median: rates[last/2], Max: rates[last]}, &failed}
}

// AddSources adds senders to the result, and sums all up.
func (s *Sent) AddSources(sources []sender.SourceSummary) {
	s.Sources = append(s.Sources, sources...)
	s.Crowd = CrowdOf(s.Sources, func(s *sender.SourceSummary) (float64, string) { return s.ReportsPerSecond, s.Error })
}
