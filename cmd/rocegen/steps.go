package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/rocegen/rocegen/internal/hook"
	"github.com/rocegen/rocegen/internal/units"
	"github.com/rocegen/rocegen/scenario"
)

// steps is a flag for rates in turn, whose values add up.
func steps(to *[]scenario.Step) *flagValue {
	var all []string
	return &flagValue{kind: "RATE:TIME,…", adds: true, set: func(text string) (err error) {
		all = append(all, text)
		*to, err = units.AppendSteps(nil, strings.Join(all, ","))
		return err
	}}
}

func printSteps(w io.Writer, steps []hook.StepSummary) {
	if len(steps) == 0 {
		return
	}
	n := units.Grouped
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\nstep\tseconds\toffered/s\treports\tframes\tlost\tresent\tp50\tp99\tp99.9\tmax\t")
	for i, s := range steps {
		fmt.Fprintf(table, "%d\t%.3f\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t\n", i+1, s.Seconds,
			n(uint64(s.OfferedReportsPerSecond+0.5)), n(s.Reports), n(s.FramesSent), n(s.FramesLost), n(s.Retransmits),
			units.Micros(s.Latency.P50), units.Micros(s.Latency.P99), units.Micros(s.Latency.P999),
			units.Micros(s.Latency.Max))
	}
	_ = table.Flush() // as with the summary's other lines, a reader that has gone is no failure
}
