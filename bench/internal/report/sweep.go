package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/option"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// quantity is what the answers of a figure are measured in.
type quantity struct {
	label string
	// of returns that of each search of a workload, or nil if there is none.
	of func(p *search.Point) []float64
}

// ofAnswers measures each search by its answer.
func ofAnswers(value func(*search.Answer) float64) func(*search.Point) []float64 {
	return func(p *search.Point) (values []float64) {
		if len(p.Searches) == 0 {
			return []float64{value(&p.Answer)}
		}
		for i := range p.Searches {
			values = append(values, value(&p.Searches[i]))
		}
		return values
	}
}

// latencies returns the p99 at the highest rate that passed in each search.
func latencies(p *search.Point) (values []float64) {
	bySearch := map[int][]search.Trial{}
	for _, t := range p.Trials {
		bySearch[t.Search] = append(bySearch[t.Search], t)
	}
	for _, trials := range bySearch {
		one := *p
		one.Trials = trials
		one.Conclude(true)
		if best := one.Best(); best != nil && best.Latency.Samples > 0 {
			values = append(values, best.Latency.P99)
		}
	}
	return values
}

var quantities = map[scenario.Quantity]quantity{
	scenario.QuantityFrames:  {"frames/s", ofAnswers(func(a *search.Answer) float64 { return a.Frames })},
	scenario.QuantityReports: {"reports/s", ofAnswers(func(a *search.Answer) float64 { return a.Reports })},
	scenario.QuantityPayload: {"payload (b/s)",
		ofAnswers(func(a *search.Answer) float64 { return 1e9 * a.PayloadGbps })},
	scenario.QuantityWire: {"on the wire (b/s)",
		ofAnswers(func(a *search.Answer) float64 { return 1e9 * a.WireGbps })},
	scenario.QuantityLatency: {"p99 latency (µs)", latencies},
}

// quantityFor counts what the user gets from the frames, where workloads differ in that.
func quantityFor(answers []answer) quantity {
	first := answers[0].Point
	some := func(holds func(a answer) bool) bool { return slices.ContainsFunc(answers, holds) }
	switch {
	case first.Measure == search.LongestBurst:
		return quantity{"burst (frames)", ofAnswers((*search.Answer).Figure)}
	case some(func(a answer) bool { return a.Measure == search.Goodput }):
		return quantities[scenario.QuantityPayload]
	case !some(func(a answer) bool { return a.WholePaths == nil }):
		return quantity{"whole paths/s", ofAnswers(func(a *search.Answer) float64 { return a.Paths })}
	case some(func(a answer) bool { return a.FramesPerReport != first.FramesPerReport }),
		some(func(a answer) bool { return a.Trials[0].Consumption != nil }): // a program takes reports
		return quantities[scenario.QuantityReports]
	}
	return quantities[scenario.QuantityFrames]
}

// answer is one workload of one result.
type answer struct {
	*search.Point
	result   string
	settings map[string]string // by flag
	// labelled says that the user chose the name, which a figure then always shows.
	labelled bool
}

func answersOf(r *search.Result, name string) (all []answer) {
	for _, p := range r.Points() {
		a := answer{Point: &p, result: name, settings: map[string]string{option.Keys.Flag: string(scenario.Sequential)}}
		if dta.PrimitiveOf(p.Workload.Primitive).Traits().Plain {
			a.settings[option.Operation.Flag] = string(scenario.OpWrite) // the default is not named
		}
		if p.Workload.Lists > 0 {
			a.settings[option.EntrySize.Flag] = strconv.Itoa(dta.PrimitiveOf(p.Workload.Primitive).Traits().DefaultSize)
		}
		for _, s := range p.Workload.Settings() {
			a.settings[s.Name] = s.Value
		}
		if len(p.Trials) > 0 {
			all = append(all, a)
		}
	}
	return all
}

// valuesOf returns the distinct values of a setting, in the order in which they come.
func valuesOf(answers []answer, flag string) (values []string) {
	for _, a := range answers {
		if value, ok := a.settings[flag]; ok && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// varied returns the settings that differ between the answers. The first is the best for an x axis: all
// answers have it, it is a number, and it has the most values.
func varied(answers []answer) (flags []string) {
	rank := map[string]int{}
	for _, a := range answers {
		for flag := range a.settings {
			rank[flag]++
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(rank)) {
		values := valuesOf(answers, flag)
		if len(values) < 2 {
			continue
		}
		flags = append(flags, flag)
		rank[flag] = 4*option.MaxCases*rank[flag] + len(values)
		if _, numeric := numbers(flag, values); numeric {
			rank[flag] += 2 * option.MaxCases
		}
	}
	slices.SortStableFunc(flags, func(a, b string) int { return rank[b] - rank[a] })
	return flags
}

// numbers reads the values of a setting, if they are all numbers.
func numbers(flag string, values []string) (all []float64, ok bool) {
	for _, value := range values {
		n, err := units.ParseCount(value, 0, 1<<53)
		if flag == option.Queues.Flag { // it counts how many there are
			queues, _ := units.ParseList(value)
			n, err = units.ParseCount(strconv.Itoa(len(queues)), 1, 1<<53)
		}
		if err != nil || slices.Contains(all, float64(n)) {
			return nil, false
		}
		all = append(all, float64(n))
	}
	return all, len(all) > 0
}

// axisLabels are for the flags whose names say too little.
var axisLabels = map[string]string{
	"size": "size (bytes)", "entry-size": "entry size (bytes)", "region-len": "region (bytes)",
	"mtu": "path MTU (bytes)", "qps": "queue pairs", "queue": "NIC queues", "cache": "cache rows",
	"batch": "batch size", "interleave": "interleaved flows",
}

// axisOf returns the axis for a setting, and where on it each value lies.
func axisOf(flag string, values []string) (x axis, at []float64) {
	const wideRange = 8
	x.label = cmp.Or(axisLabels[flag], flag)
	at, numeric := numbers(flag, values)
	if numeric {
		x.ticks = slices.Sorted(slices.Values(at))
		least, most := x.ticks[0], x.ticks[len(at)-1]
		x.logarithmic = least > 0 && most >= wideRange*least && len(at) > 2 && x.ticks[len(at)/2] < (least+most)/2.5
		return x, at
	}
	x.names = values
	for i := range values {
		at = append(at, float64(i))
	}
	return x, at
}

// describe names the series of an answer: by its result if there are several, and by the
// settings that vary beside that of the x axis.
func (a *answer) describe(against string, flags []string, byResult bool) string {
	var words []string
	if byResult {
		words = append(words, a.result)
	}
	for _, flag := range flags {
		value, ok := a.settings[flag]
		if n, numeric := numbers(flag, []string{value}); numeric && flag != option.Queues.Flag {
			value = prefixed(n[0])
		}
		if ok && flag != against {
			words = append(words, flag+"="+value)
		}
	}
	name := cmp.Or(strings.Join(words, ", "), a.result)
	if a.Measure == search.Goodput { // it is another measure, so no line may join it to the others
		name += " (goodput)"
	}
	return name
}

// plotted is one point of a figure, with what it stands for.
type plotted struct {
	answer
	point
	series, value string
}

// sweepFigure draws the answers against a setting. With none, they stand side by side.
func sweepFigure(answers []answer, against string, y quantity) (f *figure, all []plotted) {
	flags := varied(answers)
	f = &figure{title: "The answer", y: axis{label: y.label}, hollow: "doubtful"}
	valueOf := func(a *answer) string { return a.Workload.String() }
	if against != "" {
		f.title += " against " + against
		valueOf = func(a *answer) string { return cmp.Or(a.settings[against], "none") }
	}
	var values []string
	for _, a := range answers {
		if !slices.Contains(values, valueOf(&a)) {
			values = append(values, valueOf(&a))
		}
	}
	var at []float64
	f.x, at = axisOf(against, values)
	byResult := slices.ContainsFunc(answers, func(a answer) bool { return a.labelled || a.result != answers[0].result })
	for _, a := range answers {
		measured := y.of(a.Point)
		if len(measured) == 0 {
			continue
		}
		p := plotted{answer: a, series: a.describe(against, flags, byResult), value: valueOf(&a)}
		p.point = spreadPoint(at[slices.Index(values, p.value)], measured, doubt(a.Point) != "")
		i := slices.IndexFunc(f.series, func(s series) bool { return s.name == p.series })
		if i < 0 {
			i = len(f.series)
			f.series = append(f.series, series{name: p.series})
		}
		f.series[i].points = append(f.series[i].points, p.point)
		all = append(all, p)
	}
	for _, s := range f.series {
		slices.SortStableFunc(s.points, func(a, b point) int { return cmp.Compare(a.x, b.x) })
	}
	return f, all
}

// sweepFigures returns a result's answers against each setting that varies.
func sweepFigures(r *search.Result) (all []*figure) {
	answers := answersOf(r, r.Title())
	for _, flag := range varied(answers) {
		having := slices.DeleteFunc(slices.Clone(answers), func(a answer) bool { return a.settings[flag] == "" })
		f, _ := sweepFigure(having, flag, quantityFor(having))
		joined := slices.ContainsFunc(f.series, func(s series) bool { return len(s.points) > 1 })
		if (joined || flag == option.Primitive.Flag) && len(f.series) <= mostSeries {
			all = append(all, f)
		}
	}
	return all
}
