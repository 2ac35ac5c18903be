package report

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
)

// axis is what one side of a figure measures.
type axis struct {
	label       string
	logarithmic bool
	// names, if set, stand at 0, 1, 2 and so on.
	names []string
	// ticks, if set, are the values that were tried. Else the axis chooses round ones, from 0.
	ticks []float64
}

// limit keeps a value from a stored result within what can be drawn.
func (a *axis) limit(value float64) float64 {
	const least, most = 1e-3, 1e18
	if a.logarithmic {
		return min(max(value, least), most)
	}
	return min(max(value, 0), most)
}

// prefixed spells a number as a flag takes it, with the prefix that makes it shortest.
func prefixed(value float64) string {
	text := strconv.FormatFloat(value, 'g', 6, 64)
	for _, p := range []struct {
		name   string
		factor float64
	}{{"k", 1e3}, {"M", 1e6}, {"G", 1e9}, {"T", 1e12}, {"Ki", 1 << 10}, {"Mi", 1 << 20}, {"Gi", 1 << 30}} {
		if short := strconv.FormatFloat(value/p.factor, 'g', 6, 64) + p.name; value >= p.factor &&
			len(short) <= len(text) {
			text = short
		}
	}
	return text
}

// apply gives a plot's axis its label, its ticks, and a range with room around the values.
func (a *axis) apply(to *plot.Axis, values []float64) {
	const room = 0.05
	to.Label.Text = shortened(a.label)
	least, most := 1.0, 1.0
	if len(values) > 0 {
		least, most = slices.Min(values), slices.Max(values)
	}
	var ticks plot.ConstantTicks
	switch {
	case a.names != nil:
		to.Min, to.Max = -0.5, float64(len(a.names))-0.5
		const letters, fewest = 56, 12 // that fit along the axis, and that a name keeps
		for i, name := range a.names {
			name = shortenedTo(max(fewest, letters/len(a.names)), name)
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: name})
		}
	case a.logarithmic && a.ticks != nil:
		spare := math.Pow(max(most/least, 2), room)
		to.Min, to.Max = least/spare, most*spare
	case a.logarithmic:
		to.Min = math.Pow(10, math.Floor(math.Log10(least*(1-room))))
		to.Max = math.Pow(10, math.Ceil(math.Log10(most*(1+room))))
		for _, tick := range (plot.LogTicks{}).Ticks(to.Min, to.Max) {
			if tick.Label != "" {
				ticks = append(ticks, plot.Tick{Value: tick.Value, Label: prefixed(tick.Value)})
			}
		}
	case a.ticks != nil:
		spare := room * max(most-least, 1)
		to.Min, to.Max = least-spare, most+spare
	default:
		ticks = roundTicks(most * (1 + room))
		to.Min, to.Max = 0, ticks[len(ticks)-1].Value
	}
	if a.logarithmic {
		to.Scale = plot.LogScale{}
	}
	const nearest = 0.07 // of two labels, as a share of the axis
	last := -1.0
	for _, value := range a.ticks {
		tick := plot.Tick{Value: a.limit(value)}
		if at := to.Norm(tick.Value); at-last >= nearest {
			tick.Label, last = prefixed(value), at
		}
		ticks = append(ticks, tick)
	}
	to.Tick.Marker = ticks
}

// roundTicks returns a few from 0 up to a round number that is at least most.
func roundTicks(most float64) (ticks plot.ConstantTicks) {
	const mostSteps = 6
	if most < 1e-9 {
		most = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(most/mostSteps)))
	for _, factor := range []float64{2, 2.5, 2} { // to 2, 5 and 10 times
		if most/step > mostSteps {
			step *= factor
		}
	}
	for i := range int(math.Ceil(most/step)) + 1 {
		ticks = append(ticks, plot.Tick{Value: float64(i) * step, Label: prefixed(float64(i) * step)})
	}
	return ticks
}
