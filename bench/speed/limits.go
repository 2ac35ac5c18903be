package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/rocegen/rocegen/internal/lab"
)

// measureLimits prints the targets that are no ratio of two runs: how well a rate
// is kept, and that memory stays flat.
func (r *rig) measureLimits(w io.Writer) (missed error) {
	fmt.Fprintln(w, "\n| Measure | Result | At least | Aim |\n|---|--:|--:|--:|")
	line := func(ok bool, name, result, least, aim string) {
		if !ok {
			missed = errMissed
			least = "**missed** " + least
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", name, result, least, aim)
	}
	for _, at := range []struct {
		name, flags string
		namespace   *lab.Namespace
		rate        float64
	}{
		{"veth: 100/s", blind, r.dropping.Sender, 100},
		{"veth: 10,000/s", blind, r.dropping.Sender, 10_000},
		{"veth: 80% of the maximum", blind, r.dropping.Sender, 0},
		{"null: 80% of the maximum", "--backend null", nil, 0},
	} {
		off, cpu, err := r.keepRate(at.namespace, at.flags, at.rate)
		if err != nil {
			return err
		}
		line(math.Abs(off) <= 0.01, at.name+", reports in 2 s against `--rate`",
			fmt.Sprintf("%+.2f%%, on %.0f%% of a core", 100*off, 100*cpu), "±1%", "±0.1%")
	}
	short, shortErr := r.runSend(nil, "--backend null -n 50M")
	long, longErr := r.runSend(nil, "--backend null -n 500M")
	many, manyErr := r.runSend(nil, "--backend null -n 50M -q 1024")
	records, recordsErr := r.runSend(nil, "--backend null -D 1s --op send -q 1024 "+differing(5000))
	rings, ringsErr := r.runSend(r.collecting.Sender, "192.0.2.2 -D 1s")
	sources, sourcesErr := r.runSend(r.collecting.Sender, "192.0.2.2 -D 1s --keys uniform "+thousandSources)
	if err := errors.Join(shortErr, longErr, manyErr, recordsErr, ringsErr, sourcesErr); err != nil {
		return err
	}
	const most, noise = 64, 2 // MiB
	line(long.residentMiB < min(most, short.residentMiB+noise), "null: resident memory after 10^8 and 10^9 frames",
		fmt.Sprintf("%.1f and %.1f MiB", short.residentMiB, long.residentMiB), "flat, under 64", "")
	line(max(many.residentMiB, rings.residentMiB) < most, "The same with 1,024 queue pairs, and reliable on veth",
		fmt.Sprintf("%.1f and %.1f MiB", many.residentMiB, rings.residentMiB), "under 64", "")
	line(records.residentMiB < most, "null: the same with records of 5,000 bytes on 1,024 queue pairs",
		fmt.Sprintf("%.1f MiB", records.residentMiB), "under 64", "")
	line(sources.residentMiB < 2*most, "veth: resident memory of 1,000 senders",
		fmt.Sprintf("%.1f MiB", sources.residentMiB), "under 128", "")
	return missed
}

// keepRate returns by what share paced runs miss their rate, and the share of a
// core that they take, as medians. Without a rate, each takes 80% of that of an
// unpaced run just before it, since a virtual machine's speed drifts.
func (r *rig) keepRate(n *lab.Namespace, flags string, given float64) (off, cpu float64, err error) {
	const runs, seconds = 7, 2
	var offs, cpus []float64
	for range runs {
		rate := given
		if rate == 0 {
			fastest, err := r.runSend(n, flags+" -D 1s")
			if err != nil {
				return 0, 0, err
			}
			rate = math.Round(0.8 * fastest.ReportRate)
		}
		paced, err := r.runSend(n, fmt.Sprintf("%s -D %ds --rate %.0f", flags, seconds, rate))
		if err != nil {
			return 0, 0, err
		}
		offs = append(offs, paced.Reports/seconds/rate-1)
		cpus = append(cpus, paced.cpuShare)
	}
	return median(offs), median(cpus), nil
}
