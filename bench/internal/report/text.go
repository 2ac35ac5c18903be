// Package report owns how a benchmark's result is shown: as a table for a
// terminal, as CSV, and as one HTML file that needs no network.
package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/internal/stored"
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

var trialHeadings = []string{
	"offered/s", "sent/s", "delivered/s", "lost", "gaps", "p50", "p99", "p99.9", "max", "verdict",
}

func trialCells(t *ingest.Trial) []string {
	verdict := plain(string(t.Verdict))
	if t.Confirming {
		verdict += " (long)"
	}
	return []string{
		whole(t.Offered), whole(t.Achieved), whole(t.Delivered), units.Grouped(t.Lost), units.Grouped(t.Gaps),
		units.Micros(t.Latency.P50), units.Micros(t.Latency.P99), units.Micros(t.Latency.P999), units.Micros(t.Latency.Max), verdict,
	}
}

// Columns have fixed widths, so that a row can be printed as its trial ends.
func printCells(w io.Writer, cells []string) {
	for i, width := range []int{11, 11, 11, 10, 6, 8, 8, 8, 8} {
		fmt.Fprintf(w, "%*s ", width, cells[i])
	}
	fmt.Fprintln(w, "", cells[len(cells)-1])
}

// Heading begins the table of one workload's trials.
func Heading(w io.Writer, workload stored.Workload) {
	fmt.Fprintf(w, "%s, in frames:\n", plain(workload.String()))
	printCells(w, trialHeadings)
}

// Row prints one trial.
func Row(w io.Writer, t *ingest.Trial) { printCells(w, trialCells(t)) }

// wide is the ratio of the ends of a range from which it is worth a warning.
const wide = 1.1

// doubt returns in a few words why an answer may not be the collector's limit, or "".
func doubt(p *ingest.Point) string {
	switch {
	case !p.Confirmed:
		return "not confirmed"
	case p.LimitedBy != ingest.Collector:
		return "only a lower bound"
	case p.Spread[1] > wide*p.Spread[0]:
		return "wide spread"
	case p.Noisy || p.Range[1] > wide*p.Range[0]:
		return "noisy"
	}
	return ""
}

// spread describes the answers of several searches, and is "" for one.
func spread(p *ingest.Point) string {
	if len(p.Searches) == 0 {
		return ""
	}
	return fmt.Sprintf("%s to %s frames/s in %d searches, of which the rate is the median",
		whole(p.Spread[0]), whole(p.Spread[1]), len(p.Searches))
}

// caveat returns why an answer needs care, or "".
func caveat(r *ingest.Result, p *ingest.Point) string {
	between := fmt.Sprintf("the limit lies between %s and %s frames/s", whole(p.Range[0]), whole(p.Range[1]))
	switch {
	case p.Range[1] <= p.Range[0] && !p.Confirmed && p.Frames > 0 && !r.Method.Steps:
		return "not confirmed by a longer trial"
	case p.Range[1] <= p.Range[0]:
		return ""
	case r.Method.Steps:
		return "fixed steps: " + between
	case !p.Confirmed && p.Frames > 0:
		return "not confirmed by a longer trial: " + between
	case p.Noisy || p.Frames > 0 && p.Range[1] > wide*p.Range[0]:
		return "noisy: " + between
	}
	return ""
}

// Answers prints what the trials add up to.
func Answers(w io.Writer, r *ingest.Result) {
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
		row("rate", fmt.Sprintf("%s frames/s %s: %sreports/s, %sb/s on the wire",
			whole(p.Frames), criterion(r), units.SI(p.Reports), units.SI(p.WireGbps*1e9)))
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

func criterion(r *ingest.Result) string {
	if r.Method.Loss > 0 {
		return fmt.Sprintf("with at most %g%% loss", 100*r.Method.Loss)
	}
	return "without loss"
}

func incomplete(r *ingest.Result) string {
	if r.Error != "" {
		return r.Error
	}
	return "the run was interrupted"
}

// Table prints all trials and the answers.
func Table(w io.Writer, r *ingest.Result) {
	for _, p := range r.Points() {
		Heading(w, p.Workload)
		for _, t := range p.Trials {
			Row(w, &t)
		}
	}
	Answers(w, r)
}

// Comparison prints two results side by side.
func Comparison(w io.Writer, c *ingest.Comparison) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\tframes/s before\tafter\tchange\tp99 before\tafter\tlimited by")
	for _, d := range c.Differences {
		change := "-"
		if d.Change != nil {
			change = fmt.Sprintf("%+.1f%%", 100**d.Change)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			plain(d.Workload.String()), whole(d.Before.Frames), whole(d.After.Frames), change,
			units.Micros(d.Before.Latency.P99), units.Micros(d.After.Latency.P99),
			plain(fmt.Sprintf("%s, then %s", d.Before.LimitedBy, d.After.LimitedBy)))
	}
	_ = table.Flush() // as with the lines below, a reader that has gone is no failure
	for _, note := range c.Notes {
		fmt.Fprintln(w, "note:", plain(note))
	}
}
