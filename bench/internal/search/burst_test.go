package search

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTheBurstSearchOutvotesNoise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bucket := rapid.Uint64Range(0, 5_000_000).Draw(t, "bucket")
		const framesPerSecond = 1e6
		p := Point{Measure: LongestBurst}
		misled := map[uint64]bool{}
		for step, more := (BurstSearch{}).Next(nil); more; step, more = (BurstSearch{}).Next(p.Trials) {
			passes := step.Burst <= bucket
			if !misled[step.Burst] && rapid.Bool().Draw(t, "noise") {
				misled[step.Burst] = true
				passes = !passes
			}
			trial := Trial{Burst: step.Burst, Sent: step.Burst, Seconds: float64(step.Burst) / framesPerSecond}
			trial.Verdict = map[bool]Verdict{true: Pass, false: Loss}[passes]
			p.Trials = append(p.Trials, trial)
			if len(p.Trials) > 60 {
				t.Fatal("the search does not end")
			}
		}
		p.Conclude(true)
		found := p.LimitedBy == Collector && p.Burst <= bucket && float64(p.Burst) >= 0.99*float64(bucket)
		steady := p.LimitedBy == Sender && p.Burst <= bucket && p.Burst >= framesPerSecond
		if !found && !steady {
			t.Fatalf("%+v", p.Answer)
		}
	})
}
