package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// shardResult is a ladder of 100, 200 and 300 frames a second. Each trial has
// 100 latency samples of the given time.
func shardResult(shard string, delay time.Duration, verdicts ...Verdict) Stored {
	r := &Result{
		Header: result.Header{Version: result.Version, Command: result.Bench, Shard: shard},
		Point:  Point{Workload: scenario.Workload{Primitive: "write", Size: 8}},
	}
	for i, verdict := range verdicts {
		h := result.NewHistogram()
		rate := float64(100 * (i + 1))
		h.Add(scenario.LatencyBucket{int64(delay), 100})
		r.Trials = append(r.Trials, Trial{
			Started:   time.Unix(int64(2*i), 0),
			Seconds:   1,
			Offered:   rate,
			Achieved:  rate,
			Sent:      7,
			Verdict:   verdict,
			Histogram: h.Buckets(),
		})
	}
	r.Conclude(true)
	return Stored{Header: r.Header, Name: "file " + shard, Bench: r}
}

func TestMergeAddsUpTrialByTrial(t *testing.T) {
	a := shardResult("0/2", time.Millisecond, Pass, Pass, Short, Pass)
	b := shardResult("1/2", 9*time.Millisecond, Pass, Pass, Loss)
	merged, err := Merge([]Stored{b, a})
	if err != nil {
		t.Fatal(err)
	}
	r := merged.Bench
	latency := merged.Bench.Trials[0].Latency
	if r.Frames != 400 || r.LimitedBy != Collector || len(r.Trials) != 3 || r.Trials[0].Sent != 14 ||
		r.Senders != 2 || r.Shard != "" {
		t.Errorf("%+v", r)
	}
	if latency.Samples != 200 || math.Abs(latency.P50/1000-1) > 0.01 || math.Abs(latency.P99/9000-1) > 0.01 {
		t.Errorf("%+v", latency)
	}

	for i := range b.Bench.Trials {
		b.Bench.Trials[i].Started = b.Bench.Trials[i].Started.Add(time.Second)
	}
	merged, err = Merge([]Stored{a, b})
	if err != nil || merged.Bench.Frames != 0 || !strings.Contains(merged.Bench.Evidence, "--start-at") {
		t.Errorf("senders that took turns: %v, %+v", err, merged.Bench.Answer)
	}
}

func TestResultsThatDoNotBelongTogetherAreRefused(t *testing.T) {
	for want, change := range map[string]func(s *Stored){
		"workloads differ":  func(s *Stored) { s.Bench.Workload.Size = 64 },
		"same Search.Sweep": func(s *Stored) { s.Bench.Sweep = []Point{s.Bench.Point, s.Bench.Point} },
		"same Search.Loss":  func(s *Stored) { s.Bench.Method.Loss = 0.01 },
		"same Search.Trial": func(s *Stored) { s.Bench.Method.TrialSeconds = 2 },
		"never connected":   func(s *Stored) { s.Bench.SetPoints(nil) },
		"of send":           func(s *Stored) { s.Command = result.Send },
		"different runs":    func(s *Stored) { s.Shard = "1/3" },
		"both shard":        func(s *Stored) { s.Shard = "0/2" },
		"not one shard":     func(s *Stored) { s.Shard = "" },
	} {
		other := shardResult("1/2", 1, Pass)
		change(&other)
		_, err := Merge([]Stored{shardResult("0/2", 1, Pass), other})
		if !errors.Is(err, usage.Err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestGate(t *testing.T) {
	before := shardResult("", 1, Pass, Pass, Loss)
	after := shardResult("", 1, Pass, Loss)
	before.Bench.Confirmed = true
	after.Bench.Confirmed = true
	half := 0.5
	less := 0.49
	for _, c := range []struct {
		Gate
		failures int
	}{
		{Gate{}, 0}, {Gate{MinRate: 100, MaxRegression: &half}, 0}, {Gate{MinRate: 101}, 1},
		{Gate{MaxRegression: &less}, 1},
	} {
		got, err := Compare(&before, &after, c.Gate)
		if err != nil || len(got.Failures) != c.failures || *got.Differences[0].Change != -0.5 {
			t.Errorf("%+v: %v, %+v", c, err, got)
		}
	}
	after.Bench.Workload.Size++
	if _, err := Compare(&before, &after, Gate{}); !errors.Is(err, usage.Err) {
		t.Errorf("another workload: %v", err)
	}
}

func TestRead(t *testing.T) {
	clean, _ := json.MarshalIndent(shardResult("0/2", 1, Pass).Bench, "", " ")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	for _, text := range []string{
		string(clean), string(wide), "\ufeff" + strings.ReplaceAll(string(clean), "\n", "\r\n"),
		`{"interval_seconds":1}` + "\n" + string(clean),
	} {
		if got, err := read(strings.NewReader(text), ""); err != nil || len(got) != 1 || got[0].Bench.Frames != 100 {
			t.Errorf("%.40q: %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"": "no result", "null": "no version", `{"version":2}`: "version 2", `{"version":1}`: "no result of bench",
		"a,b": "--json", string(clean[:99]): "--json",
	} {
		if _, err := read(strings.NewReader(text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzReadAndMerge(f *testing.F) {
	a, _ := json.Marshal(shardResult("0/2", 1, Pass, Loss).Bench)
	b, _ := json.Marshal(shardResult("1/2", 1, Pass, Short).Bench)
	f.Add(append(a, b...))
	f.Add([]byte(`{"version":1,"command":"send","shard":"0/1","workload":{"primitive":"write"},"seconds":1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		parts, err := read(bytes.NewReader(text), "file")
		if err != nil {
			return
		}
		_, errMerge := Merge(parts)
		_, errCompare := Compare(&parts[0], &parts[len(parts)-1], Gate{MinRate: 1})
		for _, err := range []error{errMerge, errCompare} {
			if err != nil && !errors.Is(err, usage.Err) {
				t.Errorf("not a usage error: %v", err)
			}
		}
	})
}
