package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rocegen/rocegen/internal/units"
)

// A combination is fast enough if it reaches either of these. Neither a zero-copy
// queue nor a 100 Gb/s link then waits for rocegen.
const enoughFrames, enoughGbps = 20e6, 100

// sweep is a command, and the keys and queue pairs that it runs every kind of workload with.
type sweep struct {
	name, command string
	keys, qps     []string
	stores, lists string // flags for the other workloads, and for Append
}

var sweeps = []sweep{
	{"on `null`", "send --backend null", []string{"sequential", "uniform", "zipf"}, []string{"1", "8", "1024"}, "", ""},
	// The first touch of 256 long lists would take all of a short run.
	{
		"end to end", inMemory + "--verify=false", []string{"uniform"}, []string{"1", "1024"}, " --slots 1Mi",
		" --slots 16Ki",
	},
}

func (s *sweep) combinations() (all []string) {
	keyed := []string{
		"--size 4", "--size 12", "--size 28", "--size 60", "--primitive keyincrement", "--primitive postcard",
		"--primitive write --op fetch-add", "--table slots=65536 --record " + recordFields,
	}
	for _, op := range []string{"write", "write-imm", "send"} {
		for _, size := range []string{"8", "64", "100", "1024", "4096", "5000", "64Ki"} {
			keyed = append(keyed, "--primitive write --op "+op+" --size "+size)
		}
	}
	for _, qps := range s.qps {
		for _, workload := range keyed {
			for _, keys := range s.keys {
				all = append(all, workload+" --keys "+keys+" -q "+qps+s.stores)
			}
		}
		all = append(all, "--batch 16 --ring slots=64,every=4Ki --record "+recordFields+" -q "+qps,
			differing(5000)+" --op send -q "+qps)
	}
	for _, batch := range []string{"1", "4", "16"} {
		for _, lists := range []string{"1", "256"} {
			all = append(all, "--primitive append --batch "+batch+" --lists "+lists+s.lists)
		}
	}
	return all
}

// headroom is how many times a run reached what is enough.
func (r run) headroom() float64 { return max(r.frameRate()/enoughFrames, r.WireGbps/enoughGbps) }

// swept is a run of one combination.
type swept struct {
	flags string
	run
}

func byHeadroom(a, b swept) int { return cmp.Compare(a.headroom(), b.headroom()) }

// measureSweep prints the slowest combinations. Each runs once, and the slowest of those five times for a median.
func (r *rig) measureSweep(s *sweep) error {
	const doubtful, shown, repeats = 10, 5, 5
	var results []swept
	for _, flags := range s.combinations() {
		result, err := r.run(nil, s.command+" -D 100ms "+flags)
		if err != nil {
			return err
		}
		results = append(results, swept{flags, result})
	}
	slices.SortFunc(results, byHeadroom)
	for i := range results[:doubtful] {
		runs := make([]swept, repeats)
		for n := range runs {
			result, err := r.run(nil, s.command+" -D 300ms "+results[i].flags)
			if err != nil {
				return err
			}
			runs[n] = swept{results[i].flags, result}
		}
		slices.SortFunc(runs, byHeadroom)
		results[i] = runs[repeats/2]
	}
	slices.SortFunc(results, byHeadroom)
	slow := slices.IndexFunc(results, func(result swept) bool { return result.headroom() >= 1 })
	fmt.Printf("\n| The slowest %s, where %d of %d are not fast enough | Frames/s | Gb/s |\n|---|--:|--:|\n",
		s.name, slow, len(results))
	for _, result := range results[:shown] {
		fmt.Printf("| `%s` | %s | %.0f |\n", strings.ReplaceAll(result.flags, recordFields, "FIELDS"),
			units.SI(result.frameRate()), result.WireGbps)
	}
	return nil
}
