package bench

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

var searches = flag.Int("searches", 0, "run this many short searches against a gate 5% above a known limit")

func TestNoSearchPassesAGateAboveTheLimit(t *testing.T) {
	if *searches == 0 {
		t.Skip("give -searches N to run it")
	}
	pair := labtest.Pair(t, lab.Wire{})
	for range *searches {
		collector := labtest.Collect(t, pair.Collector, "--max-rate 20k") // one would not be let live so long
		gated := labtest.Run(t, pair.Sender, bench, "--primitive write --size 64 --trial 200ms --min-rate 21000")
		r := labtest.Decode[result](gated.Fails(1, "--min-rate"))
		if r.Incomplete {
			t.Fatalf("the gate was not put to the test: %s", r.Error)
		}
		t.Logf("%.0f frames/s, confirmed: %t, limited by: %s", r.Rate, r.Confirmed, r.LimitedBy)
		collector.Stop().OK()
	}
}

func TestTheManualsGateCatchesARegression(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs six searches")
	}
	_, section, _ := strings.Cut(read(t, "../../../docs/benchmark.md"), "## Gate a change in CI")
	lines := regexp.MustCompile(`(?m)^rocegen (.*)$`).FindAllStringSubmatch(section, 3)
	dir := t.TempDir()
	inDir := strings.NewReplacer("before.json", dir+"/before.json", "after.json", dir+"/after.json")
	pair := labtest.Pair(t, lab.Wire{})
	// A host that pauses the whole machine can spoil a search. The gate must fail then
	// too, as inconclusive, and the cure is to measure again.
	const mostRounds = 3
	for round := 1; ; round++ {
		for i, limit := range []string{"3k", "900"} { // rates that a busy machine reaches too
			collector := labtest.Collect(t, pair.Collector, "--max-rate", limit)
			labtest.Run(t, pair.Sender, inDir.Replace(lines[i][1])).OK()
			collector.Stop().OK()
		}
		compared := labtest.Run(t, nil, inDir.Replace(lines[2][1])).Fails(1)
		if round == mostRounds || !strings.Contains(compared.Stderr, "inconclusive") {
			compared.Fails(1, "the rate fell by")
			return
		}
		t.Log(compared.Stderr)
	}
}
