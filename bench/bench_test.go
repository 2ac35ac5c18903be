package bench_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rocegen/rocegen"
	"github.com/rocegen/rocegen/bench"
)

func TestWhatASearchCannotHonourIsRefusedByName(t *testing.T) {
	type arguments struct {
		options rocegen.Options
		load    rocegen.Load
		search  bench.Search
	}
	for name, a := range map[string]arguments{
		"Link.Backend":       {options: rocegen.Options{Link: rocegen.Link{Backend: rocegen.Null}}},
		"Options.Transport":  {options: rocegen.Options{Transport: rocegen.Reliable}},
		"Options.Congestion": {options: rocegen.Options{Congestion: rocegen.DCQCN}},
		"Options.Service":    {options: rocegen.Options{Service: rocegen.ServiceUC}},
		"Options.Verify":     {options: rocegen.Options{Verify: true}},
		"Options.Size":       {options: rocegen.Options{Size: 5}},
		"Load.Count":         {load: rocegen.Load{Count: 1}},
		"Load.Pattern":       {load: rocegen.Load{Pattern: rocegen.Poisson, Rate: 1}},
		"Load.Rate":          {load: rocegen.Load{Rate: -1}},
		"Search.Trial":       {search: bench.Search{Trial: time.Millisecond}},
		"Search.Repeat":      {search: bench.Search{Repeat: -1}},
		"Search.Loss":        {search: bench.Search{Loss: math.NaN()}},
		"Search.Sweep":       {search: bench.Search{Sweep: []string{"colour=red"}}},
	} {
		a.options.Link.Network = new(rocegen.Network)
		r, err := bench.Run(t.Context(), "2001:db8::9", a.options, a.load, a.search)
		if r != nil || !errors.Is(err, rocegen.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func read(t *testing.T, text []byte) *bench.Result {
	path := filepath.Join(t.TempDir(), "result.json")
	check(os.WriteFile(path, text, 0o644))
	results, err := bench.ReadFile(path)
	check(err)
	return results[0]
}

// passedAt returns the result of a shard whose first trial passed and whose second lost frames.
func passedAt(t *testing.T, shard string, rate int) *bench.Result {
	return read(t, fmt.Appendf(nil, `{"version":1,"command":"bench","shard":%q,"workload":{"primitive":"write"},
		"max_lossless_frames_per_second":%d,"confirmed":true,"limited_by":"collector",
		"trials":[{"verdict":"pass","seconds":1,
		"offered_frames_per_second":%[2]d,"achieved_frames_per_second":%[2]d},
		{"verdict":"loss","seconds":1,"offered_frames_per_second":%[2]d0}]}`, shard, rate))
}

func TestAMergedResultIsReadBackAndGated(t *testing.T) {
	merged, err := bench.Merge(passedAt(t, "0/2", 400), passedAt(t, "1/2", 500))
	check(err)
	text, err := json.Marshal(merged)
	check(err)
	after := read(t, text)
	answers := after.Answers()
	if len(answers) != 1 || answers[0].FramesPerSecond != 900 || !reflect.DeepEqual(answers, merged.Answers()) {
		t.Fatalf("read %+v of %+v", answers, merged.Answers())
	}
	for share, passes := range map[float64]bool{0.05: false, 0.15: true} {
		c, err := bench.Compare(passedAt(t, "", 1000), after, bench.Gate{MaxRegression: &share})
		check(err)
		if (c.Err() == nil) != passes || !strings.Contains(c.String(), "-10.0%") {
			t.Errorf("with %v allowed: %v\n%v", share, c.Err(), c)
		}
	}
}

func TestWhatIsNoSearchIsRefused(t *testing.T) {
	good := passedAt(t, "", 1000)
	for _, r := range []*bench.Result{nil, {}, read(t, []byte(`{"version":1,"command":"send"}`))} {
		_, merging := bench.Merge(r)
		_, comparing := bench.Compare(good, r, bench.Gate{})
		for i, err := range []error{merging, comparing, bench.Gate{}.Check(r), r.WriteHTML(io.Discard)} {
			if !errors.Is(err, rocegen.ErrInvalid) {
				t.Errorf("call %d: %v", i, err)
			}
		}
	}
	if _, err := bench.Merge(); !errors.Is(err, rocegen.ErrInvalid) {
		t.Errorf("merging nothing: %v", err)
	}
	if err := (bench.Gate{MinRate: math.NaN()}).Check(good); !errors.Is(err, rocegen.ErrInvalid) {
		t.Errorf("a gate that is no number: %v", err)
	}
}
