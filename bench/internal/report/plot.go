package report

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// Plot draws the answers of some searches in one figure.
func Plot(results []search.Stored, o scenario.Plot) ([]byte, error) {
	answers, err := answersOfAll(results)
	if err != nil {
		return nil, err
	}
	y, chosen := quantities[o.Y]
	if !chosen {
		y = quantityFor(answers)
	}
	bursts := answers[0].Measure == search.LongestBurst
	if slices.ContainsFunc(answers, func(a answer) bool { return (a.Measure == search.LongestBurst) != bursts }) {
		return nil, usage.Errorf("bursts and rates have no axis in common; plot them apart")
	}
	if bursts && chosen && o.Y != scenario.QuantityLatency {
		return nil, usage.Errorf("a search for a burst finds no rate; drop %v", option.PlotY)
	}
	flags := varied(answers)
	if o.X != "" && len(valuesOf(answers, o.X)) == 0 {
		return nil, usage.Errorf("%v %.40q is no setting of these results, which vary %q", option.PlotX, o.X, flags)
	}
	f, points := sweepFigure(answers, cmp.Or(append([]string{o.X}, flags...)...), y)
	if len(points) == 0 {
		return nil, usage.Errorf("no trial that passed has a sample of latency, so there is nothing to plot")
	}
	f.y.logarithmic = o.Logarithmic
	var data []byte
	switch o.Format {
	case scenario.FormatCSV:
		data, err = csvOf(f, points)
	case scenario.FormatHTML:
		data, err = pageOf(f, points)
	default:
		data, err = f.render(string(o.Format))
	}
	return data, usage.Mark(err)
}

// answersOfAll names each result by its label, or else by its file. No two get one name.
func answersOfAll(results []search.Stored) (all []answer, _ error) {
	var names []string
	for _, s := range results {
		name := cmp.Or(s.Bench.Label, filepath.Base(s.Name))
		for i, plain := 2, name; slices.Contains(names, name); i++ {
			name = fmt.Sprintf("%s (%d)", plain, i)
		}
		names = append(names, name)
		answers := answersOf(s.Bench, name)
		if len(answers) == 0 {
			return nil, usage.Errorf("%s has no trial; run it again", s.Name)
		}
		for _, a := range answers {
			a.labelled = s.Bench.Label != ""
			all = append(all, a)
		}
	}
	return all, nil
}

// pointRows returns a heading and a row for each point, whose text passes through guard.
func pointRows(f *figure, points []plotted, guard func(string) string) [][]string {
	rows := [][]string{{"series", "x_name", "x", "y_name", "y", "y_low", "y_high", "doubt", "limited_by", "workload"}}
	for _, p := range points {
		rows = append(rows, []string{
			guard(p.series), guard(f.x.label), guard(p.value), f.y.label, decimal(p.y), decimal(p.low), decimal(p.high),
			doubt(p.Point), guard(string(p.LimitedBy)), guard(p.Workload.String()),
		})
	}
	return rows
}

func csvOf(f *figure, points []plotted) ([]byte, error) {
	var out bytes.Buffer
	err := csv.NewWriter(&out).WriteAll(pointRows(f, points, cell))
	return out.Bytes(), err
}
