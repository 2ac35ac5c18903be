package report

import (
	"bytes"
	_ "embed" // the page's template
	"fmt"
	"html/template"
	"time"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

//go:embed report.html
var pageText string

type page struct {
	*search.Result
	Subject, Why string
	Sections     []*section
	SweepCharts  []*figure
	Facts        []scenario.Setting
}

// section is one workload.
type section struct {
	search.Point
	Criterion, Caveat, Doubt, SpreadText, GoodputText, PathsText string
	Headings                                                     []string
	Latency                                                      scenario.Latency
	Charts                                                       []*figure
	Rows                                                         [][]string
	// FrameBar and ReportBar are percentages of the sweep's highest rates.
	FrameBar, ReportBar float64
}

// HTML returns the report. It has no script and refers to nothing outside itself.
func HTML(r *search.Result) ([]byte, error) {
	view := page{Result: r, Subject: subject(r), Why: incomplete(r), Facts: facts(r)}
	view.SweepCharts = sweepFigures(r)
	mostFrames := 1.0
	mostReports := 1.0
	for _, p := range r.Points() {
		mostFrames = max(mostFrames, p.Figure())
		mostReports = max(mostReports, p.Reports)
	}
	for _, p := range r.Points() {
		s := &section{
			Point:       p,
			Criterion:   criterion(r, &p),
			Headings:    trialHeadings(p.Measure),
			GoodputText: goodput(&p),
			PathsText:   paths(&p),
			Caveat:      caveat(r, &p),
			Doubt:       doubt(&p),
			SpreadText:  spread(&p),
			Charts:      trialFigures(&p),
			FrameBar:    100 * p.Figure() / mostFrames,
			ReportBar:   100 * p.Reports / mostReports,
		}
		if best := p.Best(); best != nil {
			s.Latency = best.Latency
		}
		for _, t := range p.Trials {
			s.Rows = append(s.Rows, trialCells(&t))
		}
		if r.Method.Witness != search.ByACK {
			s.addConsumption()
		}
		view.Sections = append(view.Sections, s)
	}
	return execute("report", view)
}

// addConsumption adds columns to the table of trials.
func (s *section) addConsumption() {
	s.Headings = append(s.Headings, "reports consumed/s", "p50 to consumed", "p99 to consumed")
	for i, t := range s.Trials {
		p50, p99 := "-", "-"
		if l := consumedLatency(&t); l.Samples > 0 {
			p50, p99 = units.Micros(l.P50), units.Micros(l.P99)
		}
		s.Rows[i] = append(s.Rows[i], whole(t.ConsumedRate()), p50, p99)
	}
}

// figurePage is one figure with its points.
type figurePage struct {
	Title   string
	Figures []*figure
	Rows    [][]string
}

func pageOf(f *figure, points []plotted) ([]byte, error) {
	return execute("figure", figurePage{f.title, []*figure{f}, pointRows(f, points, plain)})
}

// inline returns a figure as an element of a page. vgsvg has escaped its text.
func inline(f *figure) (template.HTML, error) {
	svg, err := f.render("svg")
	_, element, _ := bytes.Cut(svg, []byte("<svg"))
	return template.HTML("<svg" + string(element)), err
}

func execute[View page | figurePage](name string, view View) ([]byte, error) {
	t, err := template.New("report").Funcs(template.FuncMap{
		"inline": inline,
		"title":  func(f *figure) string { return f.title },
		"whole":  whole,
		"micros": units.Micros,
		"si":     units.SI,
		"bits":   func(gbps float64) string { return units.SI(gbps * 1e9) },
	}).Parse(pageText)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.ExecuteTemplate(&out, name, view)
	return out.Bytes(), err
}

func subject(r *search.Result) string {
	if r.Measure == search.LongestBurst {
		return "The longest burst of RoCEv2 frames " + criterion(r, &r.Point)
	}
	return "The highest RoCEv2 rate " + criterion(r, &r.Point)
}

func facts(r *search.Result) (all []scenario.Setting) {
	s := &r.Setup
	add := func(name, value string) {
		if value != "" {
			all = append(all, scenario.Setting{Name: name, Value: value})
		}
	}
	add("Collector", s.Collector)
	add("Started", fmt.Sprintf("%s, for %.1f s in trials of %g s",
		r.Started.Format(time.RFC3339), r.Seconds, r.Method.TrialSeconds))
	add("Sender", s.Host)
	add("Shard", r.Shard)
	if r.Senders > 0 {
		add("Senders merged", fmt.Sprint(r.Senders))
	}
	add("CPU", fmt.Sprintf("%s, %d CPUs", s.CPU, s.CPUs))
	add("Interface", fmt.Sprintf("%s, driver %s, path MTU %d", s.Interface, s.Driver, s.MTU))
	add("NIC", s.NIC)
	if s.LinkGbps > 0 {
		add("Link speed", fmt.Sprintf("%g Gb/s", s.LinkGbps))
	}
	add("Backend", fmt.Sprintf("%s, %s mode, queues: %d", s.Backend, s.Mode, s.Queues))
	add("Versions", fmt.Sprintf("rocegen %s, %s, Linux %s", s.Rocegen, s.Go, s.Kernel))
	add("Flags", s.Flags)
	return all
}
