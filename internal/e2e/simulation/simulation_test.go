package simulation

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	schedules = flag.Uint64("schedules", 10_000, "how many seeds to try; a tenth with -short")
)

func TestRandomFaultSchedules(t *testing.T) {
	n := *schedules
	if testing.Short() {
		n /= 10
	}
	var naks, duplicates uint64
	for seed := *firstSeed; seed < *firstSeed+n; seed++ {
		script := scripts[seed%uint64(len(scripts))]
		s := newSite(seed)
		err := s.play(func(s *site) error {
			if err := script.play(s); err != nil {
				return err
			}
			c := s.collector.Summary()
			naks += c.NAKs
			duplicates += c.Dropped["duplicate"]
			return nil
		})
		if err != nil {
			t.Fatalf("seed %d, %s, round trip %v: %v\nout  %+v\nback %+v\n%+v",
				seed, script.name, s.roundTrip, err, *s.out, *s.back, s.quirks)
		}
	}
	t.Logf("%d NAKs, %d duplicates", naks, duplicates)
	if n >= 100 && (naks == 0 || duplicates == 0) {
		t.Error("the faults did nothing")
	}
}

// In these schedules a responder echoes, and a closing probe has the last PSN before the
// wrap, or a NAK crosses a sweep.
func TestRareSchedulesOfTofino(t *testing.T) {
	for _, seed := range []uint64{673, 1595, 3681} {
		if err := newSite(seed).play(tofino); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestASeedDecidesTheWholeSchedule(t *testing.T) {
	for seed := range uint64(100) {
		var ends [2]string
		for i := range ends {
			s := newSite(seed)
			labtest.Check(t, s.play(scripts[seed%uint64(len(scripts))].play))
			ends[i] = fmt.Sprint(s.Now(), s.Random.Uint64())
		}
		if ends[0] != ends[1] {
			t.Errorf("seed %d ended as %s, and then as %s", seed, ends[0], ends[1])
		}
	}
}

// plantedFaults each replace one passage of the product.
var plantedFaults = []struct{ name, file, right, wrong string }{
	{"a duplicate's ACK covers one more", "rc/responder.go", "r.config.PSN.Add(-1)", "r.config.PSN"},
	{
		"a NAK covers its own PSN", "rc/responses.go",
		"r.advance(now, at)\n\t\tr.handleGap", "r.advance(now, min(at+1, r.high))\n\t\tr.handleGap",
	},
	{"the feeder drops its last batch", "sender/generator.go", "(f.more || f.batch.Len() > 0)", "f.more"},
	{"the feeder keeps partial batches", "sender/drain.go", "dta.Writer.Flush", "dta.Writer.Expire"},
	{"the sender forgets what it abandons", "sender/ledger.go", "l.abandoned +=", "_ ="},
	{"the reporter believes an earlier run", "reporter/confirmer.go", "a.Last.Run != c.run", "a.Last.Run == 0"},
	{"the translator takes its forerunner's reports", "translator/numbered.go", "case !ours:", "case false:"},
	{"the translator confirms what is queued", "translator/numbered.go", "to.answered < run.closed", "false"},
	{"the translator confirms what it lost", "translator/numbered.go", "to.lost > run.began", "false"},
	{"the translator forgets what a run held", "translator/retryqueue.go", "s.lent != nil", "false"},
	{"a tail runs ahead of its records", "dta/record.go", "Value(tail, w.Produced)", "Value(tail, w.Produced+1)"},
	{"eviction takes the busiest", "endpoint/listen.go", "c.Heard < idlest.Heard", "c.Heard > idlest.Heard"},
}

// The simulation has to be able to fail, so it is compiled against products that
// have one fault each.
func TestPlantedFaultsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles the product once for each fault")
	}
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			source, err := filepath.Abs(filepath.Join("..", "..", fault.file))
			labtest.Check(t, err)
			text, err := os.ReadFile(source)
			if err != nil || !strings.Contains(string(text), fault.right) {
				t.Fatalf("%s lacks %q: %v", source, fault.right, err)
			}
			dir := t.TempDir()
			planted := filepath.Join(dir, "planted.go")
			overlay := filepath.Join(dir, "overlay.json")
			labtest.Check(t,
				os.WriteFile(planted, bytes.Replace(text, []byte(fault.right), []byte(fault.wrong), 1), 0o600))
			labtest.Check(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, source, planted), 0o600))
			run := "TestRandomFaultSchedules"
			if pkg := filepath.Dir(fault.file); pkg == "reporter" || pkg == "translator" {
				run += "OfTranslation" // the other scripts have neither
			}
			test := exec.Command("go", "test", "-vet=off", "-failfast", "-overlay", overlay, "-run", run, ".")
			out, err := test.CombinedOutput()
			_, finding, caught := strings.Cut(string(out), "seed ")
			if err == nil || !caught {
				t.Fatalf("it went unnoticed:\n%s", out)
			}
			finding, _, _ = strings.Cut(finding, "\n")
			t.Log("seed", finding)
		})
	}
}
