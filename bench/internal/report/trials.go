package report

import (
	"maps"
	"math"
	"slices"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/scenario"
)

// trialFigures returns delivered against offered rate, and loss, consumption and latency against load.
func trialFigures(p *search.Point) []*figure {
	if len(p.Trials) == 0 || p.Measure == search.Goodput {
		return nil
	}
	against := func(title string, y axis, all ...series) *figure {
		f := &figure{title: title, x: axis{label: "offered frames/s"}, y: y, series: all, answer: p.Figure()}
		f.hollow = "a trial failed"
		if p.Measure == search.LongestBurst {
			f.x.label = "frames in the burst"
		}
		return f
	}
	all := []*figure{
		against("Rate against load", axis{label: "frames/s"},
			trialSeries(p, "delivered", func(t *search.Trial) float64 { return t.Delivered }),
			trialSeries(p, "sent", func(t *search.Trial) float64 { return t.Achieved })),
		against("Loss against load", axis{label: "frames lost (%)"}, trialSeries(p, "lost", percentLost)),
	}
	if slices.ContainsFunc(p.Trials, func(t search.Trial) bool { return t.Consumption != nil }) {
		all = append(all, against("Consumption against load", axis{label: "reports/s consumed"},
			trialSeries(p, "consumed", (*search.Trial).ConsumedRate)))
	}
	addLatency := func(until string, of func(*search.Trial) scenario.Latency) {
		sampled := *p
		sampled.Trials = slices.DeleteFunc(slices.Clone(p.Trials),
			func(t search.Trial) bool { return of(&t).Samples == 0 })
		if len(sampled.Trials) == 0 {
			return
		}
		all = append(all, against("Latency from due time to "+until+", against load",
			axis{label: "latency (µs)", logarithmic: true},
			trialSeries(&sampled, "p50", func(t *search.Trial) float64 { return of(t).P50 }),
			trialSeries(&sampled, "p99", func(t *search.Trial) float64 { return of(t).P99 }),
			trialSeries(&sampled, "p99.9", func(t *search.Trial) float64 { return of(t).P999 }),
			trialSeries(&sampled, "max", func(t *search.Trial) float64 { return of(t).Max })))
	}
	addLatency("ACK", func(t *search.Trial) scenario.Latency { return t.Latency })
	addLatency("consumed", consumedLatency)
	return all
}

// consumedLatency has no samples unless the head of a ring told when records were consumed.
func consumedLatency(t *search.Trial) scenario.Latency {
	if t.Consumption == nil || t.ConsumedLatency == nil {
		return scenario.Latency{}
	}
	return *t.ConsumedLatency
}

// trialSeries has one point for all trials at nearly the same load, so that its line does not zigzag.
func trialSeries(p *search.Point, name string, value func(*search.Trial) float64) series {
	const alike = 1.03
	groups := map[float64][]*search.Trial{}
	for i := range p.Trials {
		step := math.Round(math.Log(max(1, load(&p.Trials[i]))) / math.Log(alike))
		groups[step] = append(groups[step], &p.Trials[i])
	}
	s := series{name: name}
	for _, step := range slices.Sorted(maps.Keys(groups)) {
		var loads, values []float64
		failed := false
		for _, t := range groups[step] {
			loads, values = append(loads, load(t)), append(values, value(t))
			failed = failed || t.Verdict != search.Pass
		}
		s.points = append(s.points, spreadPoint(spreadPoint(0, loads, false).y, values, failed))
	}
	return s
}

// spreadPoint is the median of some values, or the lower of two, with a bar from the least to the most.
func spreadPoint(x float64, values []float64, hollow bool) point {
	sorted := slices.Sorted(slices.Values(values))
	return point{x: x, y: sorted[(len(sorted)-1)/2], low: sorted[0], high: sorted[len(sorted)-1], hollow: hollow}
}

func percentLost(t *search.Trial) float64 {
	return 100 * float64(t.Sent-min(t.Sent, t.Acked)) / float64(max(1, t.Sent))
}
