package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rocegen/rocegen/internal/units"
)

// A combination is fast enough if it reaches either of these. Neither a zero-copy
// queue nor a 100 Gb/s link then waits for rocegen.
const enoughFrames, enoughGbps = 20e6, 100

// combinations returns the flags of every kind of workload that the null backend takes.
func combinations() (all []string) {
	keyed := []string{
		"--size 4", "--size 12", "--size 28", "--size 60", "--primitive keyincrement", "--primitive postcard",
		"--primitive write --op fetch-add", "--table slots=65536 --record " + recordFields,
	}
	for _, op := range []string{"write", "write-imm", "send"} {
		for _, size := range []string{"8", "64", "100", "1024", "4096", "5000", "64Ki"} {
			keyed = append(keyed, "--primitive write --op "+op+" --size "+size)
		}
	}
	for _, workload := range keyed {
		for _, keys := range []string{"sequential", "uniform", "zipf"} {
			for _, qps := range []string{"1", "8", "1024"} {
				all = append(all, workload+" --keys "+keys+" -q "+qps)
			}
		}
	}
	for _, batch := range []string{"1", "4", "16"} {
		for _, lists := range []string{"1", "256"} {
			all = append(all, "--primitive append --batch "+batch+" --lists "+lists)
		}
	}
	return all
}

// headroom is how many times a run reached what is enough.
func (r run) headroom() float64 { return max(r.Sent/r.Seconds/enoughFrames, r.WireGbps/enoughGbps) }

// measureSweep prints the slowest combination, and every one that is not fast enough.
// Each runs once, and the doubtful ones four more times for a median.
func (r *rig) measureSweep() error {
	const doubtful, repeats = 1.3, 5
	type swept struct {
		flags string
		run
	}
	byHeadroom := func(a, b swept) int { return cmp.Compare(a.headroom(), b.headroom()) }
	var results []swept
	for _, flags := range combinations() {
		var runs []swept
		for len(runs) == 0 || len(runs) < repeats && runs[0].headroom() < doubtful {
			result, err := r.runSend(nil, "--backend null -D 100ms "+flags)
			if err != nil {
				return err
			}
			runs = append(runs, swept{flags, result})
		}
		slices.SortFunc(runs, byHeadroom)
		results = append(results, runs[len(runs)/2])
	}
	slices.SortFunc(results, byHeadroom)
	fmt.Printf("\n| The slowest of %d combinations | Frames/s | Gb/s |\n|---|--:|--:|\n", len(results))
	for i, result := range results {
		if i == 0 || result.headroom() < 1 {
			fmt.Printf("| `%s` | %s | %.0f |\n", result.flags, units.SI(result.Sent/result.Seconds), result.WireGbps)
		}
	}
	return nil
}
