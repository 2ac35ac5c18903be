// Package report owns how a benchmark's result is shown: as a table for a
// terminal, as CSV, and as one HTML file that needs no network.
package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/rocegen/rocegen/bench/internal/search"
	"github.com/rocegen/rocegen/internal/units"
)

// plain keeps text from a stored result from steering a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func whole(value float64) string { return units.Grouped(uint64(max(0, value) + 0.5)) }

func trialHeadings(m search.Measure) []string {
	headings := []string{"offered/s", "sent/s", "delivered/s", "lost", "gaps", "p50", "p99", "p99.9", "max", "verdict"}
	switch m {
	case search.LongestBurst:
		headings[0] = "burst"
	case search.Goodput:
		headings[3] = "resent"
	}
	return headings
}

func trialCells(t *search.Trial) []string {
	verdict := plain(string(t.Verdict))
	if t.Confirming {
		verdict += " (long)"
	}
	offered := whole(load(t))
	if load(t) == 0 {
		offered = "-"
	}
	return []string{
		offered, whole(t.Achieved), whole(t.Delivered), units.Grouped(t.Lost + t.Retransmits), units.Grouped(t.Gaps),
		units.Micros(t.Latency.P50), units.Micros(t.Latency.P99), units.Micros(t.Latency.P999),
		units.Micros(t.Latency.Max), verdict,
	}
}

// load returns what a trial asked of the collector: the frames of a burst, or frames a second.
func load(t *search.Trial) float64 { return cmp.Or(float64(t.Burst), t.Offered) }

// Columns have fixed widths, so that a row can be printed as its trial ends.
func printCells(w io.Writer, cells []string) {
	for i, width := range []int{11, 11, 11, 10, 6, 8, 8, 8, 8} {
		fmt.Fprintf(w, "%*s ", width, cells[i])
	}
	fmt.Fprintln(w, "", cells[len(cells)-1])
}

// Heading begins the table of one workload's trials.
func Heading(w io.Writer, p *search.Point) {
	fmt.Fprintf(w, "%s, in frames:\n", plain(p.Workload.String()))
	printCells(w, trialHeadings(p.Measure))
}

// Row prints one trial.
func Row(w io.Writer, t *search.Trial) { printCells(w, trialCells(t)) }

// wide is the ratio of the ends of a range from which it is worth a warning.
const wide = 1.1

// doubt returns in a few words why an answer may not be the collector's limit, or "".
func doubt(p *search.Point) string {
	low, high := p.Bounds()
	lowest, highest := p.Extremes()
	switch {
	case !p.Confirmed:
		return "not confirmed"
	case !p.LimitedBy.AtCollector():
		return "only a lower bound"
	case highest > wide*lowest:
		return "wide spread"
	case p.Noisy || high > wide*low:
		return "noisy"
	}
	return ""
}

// spread describes the answers of several searches, and is "" for one.
func spread(p *search.Point) string {
	if len(p.Searches) == 0 {
		return ""
	}
	lowest, highest := p.Extremes()
	return fmt.Sprintf("%s to %s %s in %d searches, of which the %s is the median",
		whole(lowest), whole(highest), p.Unit(), len(p.Searches), plain(p.Measure.String()))
}

// caveat returns why an answer needs care, or "".
func caveat(r *search.Result, p *search.Point) string {
	low, high := p.Bounds()
	between := fmt.Sprintf("the limit lies between %s and %s %s", whole(low), whole(high), p.Unit())
	switch {
	case len(p.Searches) > 0 && p.Confirmed: // the spread of all searches is its range
		if p.Noisy {
			return "noisy: the trials of a search contradicted each other"
		}
		return ""
	case len(p.Searches) > 0:
		return "not confirmed by a longer trial"
	case high <= low && !p.Confirmed && p.Figure() > 0 && !r.Method.Steps:
		return "not confirmed by a longer trial"
	case high <= low:
		return ""
	case r.Method.Steps:
		return "fixed steps: " + between
	case !p.Confirmed && p.Figure() > 0:
		return "not confirmed by a longer trial: " + between
	case p.Noisy || p.Figure() > 0 && high > wide*low:
		return "noisy: " + between
	}
	return ""
}

// Answers prints what the trials add up to.
func Answers(w io.Writer, r *search.Result) {
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(w, "%-10s %s\n", label, plain(text))
		}
	}
	for _, p := range r.Points() {
		if len(p.Trials) == 0 {
			continue
		}
		fmt.Fprintln(w)
		row("workload", p.Workload.String())
		if p.Measure == search.LongestBurst {
			row("burst", fmt.Sprintf("%s frames %s", whole(p.Figure()), criterion(r, &p)))
		} else {
			row("rate", fmt.Sprintf("%s frames/s %s: %sreports/s, %sb/s on the wire",
				whole(p.Frames), criterion(r, &p), units.SI(p.Reports), units.SI(p.WireGbps*1e9)))
		}
		row("this is", r.Method.Witness.Meaning())
		if l := p.ConsumedLatency; l != nil {
			row("latency", fmt.Sprintf("from due to consumed p50 %s, p99 %s, max %s",
				units.Micros(l.P50), units.Micros(l.P99), units.Micros(l.Max)))
		}
		row("goodput", goodput(&p))
		row("paths", paths(&p))
		row("spread", spread(&p))
		row("limited by", fmt.Sprintf("%s: %s", p.LimitedBy, p.Evidence))
		row("range", caveat(r, &p))
	}
	if r.Shard != "" {
		row("shard", r.Shard+": this is one sender's part; add up all with `rocegen bench merge`")
	}
	if r.Incomplete {
		row("INCOMPLETE", incomplete(r))
	}
}

func criterion(r *search.Result, p *search.Point) string {
	switch {
	case p.Measure == search.Goodput:
		return "delivered by the reliable transport"
	case r.Method.Loss > 0:
		return fmt.Sprintf("with at most %g%% loss", 100*r.Method.Loss)
	}
	return "without loss"
}

// goodput says what was measured in place of a rate without loss, or is "".
func goodput(p *search.Point) string {
	if p.Measure != search.Goodput {
		return ""
	}
	return fmt.Sprintf("%sb/s of payload; READs and messages above the path MTU cannot be offered open-loop, "+
		"so this is no search for loss", units.SI(p.PayloadGbps*1e9))
}

// paths describes the rate of postcards, and is "" for other workloads.
func paths(p *search.Point) string {
	if p.WholePaths == nil || p.Measure != search.LosslessRate {
		return ""
	}
	return fmt.Sprintf("%s whole paths/s, which are %.1f%% of the flows", whole(p.Paths), 100**p.WholePaths)
}

func incomplete(r *search.Result) string {
	if r.Error != "" {
		return r.Error
	}
	return "the run was interrupted"
}

// Table prints all trials and the answers.
func Table(w io.Writer, r *search.Result) {
	for _, p := range r.Points() {
		Heading(w, &p)
		for _, t := range p.Trials {
			Row(w, &t)
		}
	}
	Answers(w, r)
}

// Comparison prints two results side by side.
func Comparison(w io.Writer, c *search.Comparison) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, d := range c.Differences {
		if i == 0 {
			fmt.Fprintf(table, "workload\t%s before\tafter\tchange\tp99 before\tafter\tlimited by\n", d.Before.Unit())
		}
		change := "-"
		if d.Change != nil {
			change = fmt.Sprintf("%+.1f%%", 100**d.Change)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			plain(d.Workload.String()), whole(d.Before.Figure()), whole(d.After.Figure()), change,
			units.Micros(d.Before.Latency.P99), units.Micros(d.After.Latency.P99),
			plain(fmt.Sprintf("%s, then %s", d.Before.LimitedBy, d.After.LimitedBy)))
	}
	_ = table.Flush() // as with the lines below, a reader that has gone is no failure
	for _, note := range c.Notes {
		fmt.Fprintln(w, "note:", plain(note))
	}
}
