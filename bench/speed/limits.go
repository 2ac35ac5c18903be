package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/rocegen/rocegen/internal/lab"
	"github.com/rocegen/rocegen/internal/units"
)

// measureLimits prints the targets that are no ratio of two runs: how well a rate
// is kept, and that memory stays flat.
func (r *rig) measureLimits() (missed error) {
	fmt.Println("\n| Measure | Result | At least | Aim |\n|---|--:|--:|--:|")
	line := func(ok bool, name, result, least, aim string) {
		if !ok {
			missed, least = errMissed, "**missed** "+least
		}
		fmt.Printf("| %s | %s | %s | %s |\n", name, result, least, aim)
	}
	for _, on := range []struct {
		name, flags string
		namespace   *lab.Namespace
	}{{"null", "--backend null", nil}, {"veth", blind, r.dropping.Sender}} {
		fastest, err := r.runSend(on.namespace, on.flags+" -D 1s")
		if err != nil {
			return err
		}
		rates := []float64{math.Round(0.8 * fastest.ReportRate)}
		if on.namespace != nil {
			rates = []float64{100, 10_000, rates[0]}
		}
		for _, rate := range rates {
			var errs []float64
			var paced run
			for range 3 {
				if paced, err = r.runSend(on.namespace, fmt.Sprintf("%s -D 2s --rate %.0f", on.flags, rate)); err != nil {
					return err
				}
				errs = append(errs, 100*(paced.Reports/2/rate-1))
			}
			off := quartile(errs, 2)
			line(math.Abs(off) <= 1, fmt.Sprintf("%s: reports in 2 s against `--rate` %s/s", on.name, units.SI(rate)),
				fmt.Sprintf("%+.2f%%, on %.0f%% of a core", off, 100*paced.cpuShare), "±1%", "±0.1%")
		}
	}
	short, shortErr := r.runSend(nil, "--backend null -n 50M")
	long, longErr := r.runSend(nil, "--backend null -n 500M")
	many, manyErr := r.runSend(nil, "--backend null -n 50M -q 1024")
	rings, ringsErr := r.runSend(r.collecting.Sender, "192.0.2.2 -D 1s")
	if err := errors.Join(shortErr, longErr, manyErr, ringsErr); err != nil {
		return err
	}
	const most, noise = 64, 2 // MiB
	line(long.residentMiB < min(most, short.residentMiB+noise), "null: resident memory after 10^8 and 10^9 frames",
		fmt.Sprintf("%.1f and %.1f MiB", short.residentMiB, long.residentMiB), "flat, under 64", "")
	line(max(many.residentMiB, rings.residentMiB) < most, "The same with 1,024 queue pairs, and reliable on veth",
		fmt.Sprintf("%.1f and %.1f MiB", many.residentMiB, rings.residentMiB), "under 64", "")
	return missed
}
