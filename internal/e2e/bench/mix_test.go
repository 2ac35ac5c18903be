package bench

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/rocegen/rocegen/internal/e2e/labtest"
	"github.com/rocegen/rocegen/internal/lab"
)

func TestAMixIsOfferedByItsWeights(t *testing.T) {
	pair := labtest.Pair(t, lab.Wire{})
	labtest.Collect(t, pair.Collector, "--slots 256 --entry-size 16")
	path := filepath.Join(t.TempDir(), "mix.csv")
	rows := "primitive,key,value\nkeywrite,1,2\nappend,0,3\nkeywrite,4,5\nkeywrite,6,7\n"
	labtest.Check(t, os.WriteFile(path, []byte(rows), 0o666))
	for _, flags := range []string{"--mix keywrite=75,append=25", "--input " + path} {
		got := labtest.Decode[struct {
			Workload struct {
				Mix       string
				EntrySize int `json:"entry_size"`
			}
			Trials []struct {
				Reports map[string]float64 `json:"reports_by_primitive"`
				Sent    float64            `json:"frames_sent"`
			}
		}](labtest.Run(t, pair.Sender, bench, "--trial 50ms --rate 4kpps --batch 1", flags).OK())
		if got.Workload.Mix != "keywrite=3,append=1" || got.Workload.EntrySize != 16 || len(got.Trials) == 0 {
			t.Errorf("%s: %+v", flags, got)
		}
		for _, trial := range got.Trials {
			keyWrites, entries := trial.Reports["keywrite"], trial.Reports["append"]
			if trial.Sent != 2*keyWrites+entries || math.Abs(keyWrites-3*entries) > 0.2*keyWrites+4 {
				t.Errorf("%s: %+v", flags, trial)
			}
		}
	}
	labtest.Run(t, pair.Sender, bench, "--mix keywrite=1,append=1 --sweep primitive=append").Fails(2, "cannot vary")
}
