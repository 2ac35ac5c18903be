package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/scenario"
)

// dimensions are the settings that a sweep can vary, as a workload's text names them.
var dimensions = []string{
	"primitive", "op", "size", "entry-size", "redundancy", "batch", "interleave", "cache", "region-len", "qps",
}

// yardstick is the figure by which a sweep's workloads are compared.
type yardstick struct {
	name, unit string
	of         func(p *search.Point) float64
}

// yardstickOf counts what the user gets from the frames, where workloads differ in that.
func yardstickOf(points []search.Point) yardstick {
	first := &points[0]
	some := func(holds func(p search.Point) bool) bool { return slices.ContainsFunc(points, holds) }
	switch {
	case first.Measure == search.LongestBurst:
		return yardstick{"Burst", "frames", (*search.Point).Figure}
	case some(func(p search.Point) bool { return p.Measure == search.Goodput }):
		return yardstick{"Rate", "payload b/s", func(p *search.Point) float64 { return 1e9 * p.PayloadGbps }}
	case !some(func(p search.Point) bool { return p.WholePaths == nil }):
		return yardstick{"Rate", "whole paths/s", func(p *search.Point) float64 { return p.Paths }}
	case some(func(p search.Point) bool { return p.FramesPerReport != first.FramesPerReport }):
		return yardstick{"Rate", "reports/s", func(p *search.Point) float64 { return p.Reports }}
	}
	return yardstick{"Rate", "frames/s", (*search.Point).Figure}
}

// split returns a workload's value in one dimension, or "", and its other settings.
func split(w scenario.Workload, dimension string) (value, rest string) {
	var others []string
	if dimension == "op" && dta.PrimitiveOf(w.Primitive).Traits().Plain {
		value = dta.OpWrite.String() // the default is not named
	}
	for word := range strings.FieldsSeq("primitive=" + w.String()) {
		if text, found := strings.CutPrefix(word, dimension+"="); found {
			value = text
		} else {
			others = append(others, strings.TrimPrefix(word, "primitive="))
		}
	}
	return value, strings.Join(others, " ")
}

// sweepCharts returns the rate against each setting that varies.
func sweepCharts(points []search.Point) (all []chart) {
	if len(points) == 0 {
		return nil
	}
	for _, dimension := range dimensions {
		c := sweepChart(points, dimension)
		// Primitives differ in their other settings too, so no line joins them.
		joined := slices.ContainsFunc(c.Series, func(s series) bool { return len(s.Dots) > 1 })
		if len(c.XTicks) > 1 && (joined || dimension == "primitive") {
			all = append(all, c)
		}
	}
	return all
}

// sweepChart has the values evenly spaced in the order of the sweep, and a line for
// each combination of the other settings.
func sweepChart(points []search.Point, dimension string) chart {
	by := yardstickOf(points)
	c := chart{Title: by.name + " against " + dimension + ", in " + by.unit, XLabel: dimension, Hollow: "doubtful"}
	var values []string
	most := 0.0
	for _, p := range points {
		most = max(most, by.of(&p))
		if value, _ := split(p.Workload, dimension); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	x := axis{low: -0.5, high: float64(len(values)) - 0.5, from: plotLeft, to: plotRight}
	for i, value := range values {
		c.XTicks = append(c.XTicks, tick{x.at(float64(i)), value})
	}
	var y axis
	y, c.YTicks = rateAxis(most, plotBottom, plotTop)
	colours := []string{"blue", "orange", "purple", "grey"}
	for _, p := range points {
		value, rest := split(p.Workload, dimension)
		if value == "" || len(p.Trials) == 0 {
			continue
		}
		i := slices.IndexFunc(c.Series, func(s series) bool { return s.Name == rest })
		if i < 0 {
			i = len(c.Series)
			c.Series = append(c.Series, series{Name: rest, Class: colours[i%len(colours)]})
		}
		d := dot{
			X: x.at(float64(slices.Index(values, value))), Y: y.at(by.of(&p)), Failed: doubt(&p) != "",
			Tip: fmt.Sprintf("%v: %s %s", p.Workload, whole(by.of(&p)), by.unit),
		}
		c.Series[i].Dots = append(c.Series[i].Dots, d)
		c.Series[i].Line += fmt.Sprintf("%g,%g ", d.X, d.Y)
	}
	return c
}
