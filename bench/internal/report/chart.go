package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/units"
)

// The plot area within a chart's view box, which report.html repeats.
const plotLeft, plotRight, plotTop, plotBottom = 62, 500, 10, 250

// chart is a plot with all its positions worked out, for the template to draw.
type chart struct {
	Title, XLabel string
	// Hollow is what a hollow dot means.
	Hollow         string
	XTicks, YTicks []tick
	Series         []series
	// Knee is the X position of the highest rate without loss, or 0.
	Knee float64
}

type tick struct {
	At    float64
	Label string
}

type series struct {
	Name, Class string
	Line        string // the points of a polyline
	Dots        []dot
}

type dot struct {
	X, Y   float64
	Failed bool
	Tip    string
}

// axis maps values to pixels.
type axis struct {
	low, high, from, to float64
	logarithmic         bool
}

func (a axis) at(value float64) float64 {
	share := (value - a.low) / (a.high - a.low)
	if a.logarithmic {
		share = math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return math.Round(10*(a.from+share*(a.to-a.from))) / 10
}

// rateAxis runs from 0 to a round number at or above most.
func rateAxis(most, from, to float64) (a axis, ticks []tick) {
	const mostTicks = 6
	most = min(max(most, mostTicks), 1e15)
	step := math.Pow(10, math.Floor(math.Log10(most/mostTicks)))
	for _, factor := range []float64{2, 2.5, 2} { // to 2, 5 and 10 times
		if most/step > mostTicks {
			step *= factor
		}
	}
	a = axis{high: math.Ceil(most/step) * step, from: from, to: to}
	for i := 0.0; i*step <= a.high; i++ {
		ticks = append(ticks, tick{a.at(i * step), strings.TrimSpace(units.SI(i * step))})
	}
	return a, ticks
}

// timeAxis covers whole powers of ten, in microseconds.
func timeAxis(least, most float64) (a axis, ticks []tick) {
	low := math.Floor(math.Log10(min(max(least, 0.001), 1e9)))
	high := max(low+1, math.Ceil(math.Log10(min(max(most, 0.001), 1e9))))
	a = axis{low: math.Pow(10, low), high: math.Pow(10, high), from: plotBottom, to: plotTop, logarithmic: true}
	for power := low; power <= high; power++ {
		ticks = append(ticks, tick{a.at(math.Pow(10, power)), units.Micros(math.Pow(10, power))})
	}
	return a, ticks
}

// charts returns delivered against offered rate, and loss and latency against load.
func charts(p *search.Point) []chart {
	if len(p.Trials) == 0 || p.Measure == search.Goodput {
		return nil
	}
	trials := slices.SortedStableFunc(slices.Values(p.Trials), func(a, b search.Trial) int {
		return cmp.Compare(load(&a), load(&b))
	})
	mostSent := 0.0
	fastest := math.Inf(1)
	slowest := 0.0
	for _, t := range trials {
		mostSent = max(mostSent, t.Achieved, t.Delivered)
		if t.Latency.Samples > 0 {
			fastest = min(fastest, t.Latency.P50)
			slowest = max(slowest, t.Latency.Max)
		}
	}
	x, xTicks := rateAxis(load(&trials[len(trials)-1]), plotLeft, plotRight)
	plot := func(name, class string, y axis, show func(float64) string, value func(*search.Trial) float64) series {
		s := series{Name: name, Class: class}
		for _, t := range trials {
			if v := value(&t); v > 0 || !y.logarithmic {
				tip := fmt.Sprintf("%s %s at %s %s: %s", name, show(v), whole(load(&t)), p.Unit(), t.Verdict)
				d := dot{x.at(load(&t)), y.at(v), t.Verdict != search.Pass, tip}
				s.Dots = append(s.Dots, d)
				s.Line += fmt.Sprintf("%g,%g ", d.X, d.Y)
			}
		}
		return s
	}
	rate := chart{Title: "Delivered against offered rate, in frames/s", XLabel: "offered frames/s", XTicks: xTicks}
	rate.Hollow = "failed trial"
	if p.Figure() > 0 {
		rate.Knee = x.at(p.Figure())
	}
	if p.Measure == search.LongestBurst {
		rate.Title = "Rate within a burst, in frames/s"
		rate.XLabel = "frames in the burst"
	}
	latency := rate
	loss := rate
	var y axis
	y, rate.YTicks = rateAxis(mostSent, plotBottom, plotTop)
	rate.Series = []series{
		plot("sent", "grey", y, whole, func(t *search.Trial) float64 { return t.Achieved }),
		plot("delivered", "blue", y, whole, func(t *search.Trial) float64 { return t.Delivered }),
	}
	mostLost := 0.0
	for _, t := range trials {
		mostLost = max(mostLost, percentLost(&t))
	}
	loss.Title = "Loss against load, in percent of frames"
	y, loss.YTicks = rateAxis(mostLost, plotBottom, plotTop)
	percent := func(value float64) string { return fmt.Sprintf("%.3g%%", value) }
	loss.Series = []series{plot("lost", "orange", y, percent, percentLost)}
	if slowest <= 0 {
		return []chart{rate, loss}
	}
	latency.Title = "Latency from due time to ACK, against load"
	y, latency.YTicks = timeAxis(fastest, slowest)
	latency.Series = []series{
		plot("max", "grey", y, units.Micros, func(t *search.Trial) float64 { return t.Latency.Max }),
		plot("p99.9", "purple", y, units.Micros, func(t *search.Trial) float64 { return t.Latency.P999 }),
		plot("p99", "orange", y, units.Micros, func(t *search.Trial) float64 { return t.Latency.P99 }),
		plot("p50", "blue", y, units.Micros, func(t *search.Trial) float64 { return t.Latency.P50 }),
	}
	return []chart{rate, loss, latency}
}

func percentLost(t *search.Trial) float64 {
	return 100 * float64(t.Sent-min(t.Sent, t.Acked)) / float64(max(1, t.Sent))
}
