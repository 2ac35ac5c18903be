package search

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestShortSearchesPassNoGateAboveTheLimit(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 5e3 + 1e5*random.Float64()
		r := rig{collector: limit, sender: 1e9, buffer: 0.02, noise: float64(seed%2) * 0.3, random: random}
		p, _ := r.run(t, Search{Trial: time.Duration(20+random.IntN(300)) * time.Millisecond})
		if (Gate{MinRate: 1.025 * limit}).shortfall(&Point{Answer: p.Answer}, 0) == "" || p.Frames > 0 && !p.Confirmed {
			t.Fatalf("seed %d: %+v for a limit of %g", seed, p.Answer, limit)
		}
	}
}

// searched returns the answer of one search for each limit.
func searched(t *testing.T, ceiling float64, limits ...float64) *Answer {
	var all Point
	for i, limit := range limits {
		p, _ := rig{collector: limit, sender: 1e9}.run(t, Search{Trial: time.Second, Ceiling: ceiling})
		for _, trial := range p.Trials {
			trial.Search = i
			all.Trials = append(all.Trials, trial)
		}
	}
	all.Conclude(true)
	return &all.Answer
}

func TestAGatePassesOnlyWhatWasShown(t *testing.T) {
	tenth := 0.1
	gate := Gate{MinRate: 80e3, MaxRegression: &tenth}
	steady := searched(t, 0, 100e3, 101e3, 99e3)
	wide := searched(t, 0, 120e3, 70e3, 100e3)
	slow := searched(t, 0, 30e3)
	capped := searched(t, 20e3, 100e3)
	unconfirmed := *steady
	unconfirmed.Confirmed = false
	if wide.Frames < 97e3 || wide.Frames > 101e3 || wide.Spread[0] > 71e3 || wide.Spread[1] < 116e3 {
		t.Errorf("the median and spread are %+v", wide)
	}
	for i, c := range []struct{ got, want string }{
		{gate.regression(steady, steady), ""},
		{gate.regression(steady, slow), "fell by"},
		{gate.regression(steady, wide), "both sides"},
		{gate.regression(wide, steady), "both sides"},
		{gate.regression(capped, searched(t, 20e3, 30e3)), "that the collector limited"},
		{gate.regression(capped, steady), "that the collector limited"},
		{gate.regression(&unconfirmed, steady), "not confirmed"},
		{gate.shortfall(&Point{Answer: *steady}, 0), ""},
		{gate.shortfall(&Point{Answer: *slow}, 0), "is below"},
		{gate.shortfall(&Point{Answer: *wide}, 0), "both sides"},
		{gate.shortfall(&Point{Answer: unconfirmed}, 0), "no long trial"},
	} {
		if !strings.Contains(c.got, c.want) || c.want == "" && c.got != "" {
			t.Errorf("row %d: %q, want %q", i, c.got, c.want)
		}
	}
}
