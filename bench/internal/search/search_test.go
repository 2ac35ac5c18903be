package search

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// rig is a simulated sender and collector. Limits are frames a second.
type rig struct {
	collector, sender float64
	// buffer is the seconds of work that the collector can queue.
	buffer float64
	// noise is how often in a second a stall loses a few frames, and stalls how
	// often one holds up the sender.
	noise, stalls float64
	random        *rand.Rand
}

func (r rig) trial(step Step) Trial {
	seconds := step.Duration.Seconds()
	t := Trial{Seconds: seconds, Confirming: step.Confirming, Offered: step.Rate, Achieved: min(step.Rate, r.sender)}
	if r.stalls > 0 && r.random.Float64() > math.Exp(-r.stalls*seconds) {
		t.Achieved *= 0.98
	}
	t.Sent = uint64(t.Achieved * seconds)
	t.Acked = min(t.Sent, uint64(r.collector*(seconds+r.buffer)))
	if r.noise > 0 && r.random.Float64() > math.Exp(-r.noise*seconds) {
		t.Acked -= 1 + t.Acked/200
	}
	t.Lost = t.Sent - t.Acked
	t.DrainSeconds = max(0, float64(t.Acked)/r.collector-seconds)
	t.Gaps = min(t.Lost, 10)
	t.Delivered = float64(t.Acked) / (seconds + t.DrainSeconds)
	t.Verdict = Rules{}.Judge(&t, t.Achieved/t.Offered)
	return t
}

func (r rig) run(t *testing.T, plan Plan) (p Point, seconds float64) {
	t.Helper()
	for step, more := plan.Next(nil); more; step, more = plan.Next(p.Trials) {
		trial := r.trial(step)
		p.Trials = append(p.Trials, trial)
		seconds += trial.Seconds + trial.DrainSeconds
		if done := plan.Done(p.Trials); len(p.Trials) > 60 || done < 0 || done > 1 {
			t.Fatalf("%+v: %d trials, and %g done", r, len(p.Trials), done)
		}
	}
	p.Conclude(true)
	return p, seconds
}

var search = Search{Trial: time.Second}

func TestSearchFindsEveryLimitInTime(t *testing.T) {
	for limit := 150.0; limit < 2e8; limit *= 1.13 {
		for _, c := range []struct {
			rig
			want Limit
		}{
			{rig{collector: limit, sender: 1e9, buffer: 0.02}, Collector},
			{rig{collector: limit, sender: 1e9, buffer: 0.4}, Collector},
			{rig{collector: limit, sender: 1.3 * limit}, Collector},
			{rig{collector: 1.3 * limit, sender: limit}, Sender},
			{rig{collector: 1e9, sender: limit}, Sender},
		} {
			p, seconds := c.run(t, search)
			if math.Abs(p.Frames/limit-1) > 0.03 || p.LimitedBy != c.want || !p.Confirmed || p.Noisy || seconds > 27 {
				t.Fatalf("%+v: %+v in %g s", c.rig, p.Answer, seconds)
			}
		}
	}
}

func TestNoiseGivesARangeAndNoFalseKnee(t *testing.T) {
	const runs = 2000
	near := 0
	covered := 0
	noisy := 0
	for seed := range uint64(runs) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 20e3 * math.Pow(100, random.Float64())
		p, seconds := rig{collector: limit, sender: 1e9, buffer: 0.02, noise: 0.1, random: random}.run(t, search)
		if p.Frames > 1.021*limit || !p.Confirmed || seconds > 40 {
			t.Fatalf("seed %d: %+v for a limit of %g, in %g s", seed, p.Answer, limit, seconds)
		}
		if p.Frames > 0.95*limit {
			near++
		}
		if p.Range[1] > 0.95*limit {
			covered++
		}
		if p.Noisy {
			noisy++
		}
	}
	t.Logf("of %d searches, %d are within 5%%, %d have a range that is, and %d say that they were noisy",
		runs, near, covered, noisy)
	if near < runs*95/100 || covered < runs*99/100 || noisy == 0 {
		t.Fail()
	}
}

// A third of the trials stall, and over half of the longer ones.
func TestASenderThatStallsIsNotTakenForTheLimit(t *testing.T) {
	const runs, limit = 1000, 50e3
	near := 0
	for seed := range uint64(runs) {
		stalling := rig{
			collector: limit, sender: 1e9, buffer: 0.02, stalls: 0.4, random: rand.New(rand.NewPCG(seed, 0)),
		}
		p, seconds := stalling.run(t, search)
		if p.Frames > 0.95*limit && p.LimitedBy == Collector {
			near++
		}
		if best := p.Best(); seconds > 70 || p.Frames > 0 && best.Achieved < 0.99*p.Frames {
			t.Fatalf("seed %d: %+v in %g s", seed, p.Answer, seconds)
		}
	}
	t.Logf("%d of %d searches name the collector within 5%%", near, runs)
	if near < runs*85/100 {
		t.Fail()
	}
}

func TestSearchAtItsEdges(t *testing.T) {
	roomy := rig{collector: 1e6, sender: 1e6}
	for _, ceiling := range []float64{5, 3000, 10_000, 123_456} {
		p, _ := roomy.run(t, Search{Trial: time.Second, Ceiling: ceiling})
		if p.Frames != ceiling || p.LimitedBy != Sender || !strings.Contains(p.Evidence, "Load.Rate") {
			t.Errorf("ceiling %g: %+v", ceiling, p.Answer)
		}
	}
	if p, _ := (rig{collector: 10, sender: 1e6}).run(t, search); p.Frames != 0 ||
		p.LimitedBy != Collector || p.Confirmed {
		t.Errorf("a collector below the lowest rate: %+v", p.Answer)
	}
}

func TestALongerTrialOverrulesShortOnes(t *testing.T) {
	p := Point{Trials: []Trial{
		{Offered: 50, Achieved: 50, Verdict: Pass}, {Offered: 100, Achieved: 100, Verdict: Pass},
		{Offered: 102, Verdict: Loss},
		{Offered: 100, Verdict: Loss, Confirming: true}, {Offered: 98, Verdict: Loss, Confirming: true},
	}}
	p.Conclude(true)
	if p.Frames != 50 || p.Confirmed || p.Range != [2]float64{50, 102} || p.LimitedBy != Collector {
		t.Errorf("%+v", p.Answer)
	}
	p.Conclude(false)
	if p.LimitedBy != Unknown {
		t.Errorf("an unfinished search blames %s", p.LimitedBy)
	}
	p.Trials = []Trial{
		{Offered: 100, Achieved: 100, Verdict: Pass}, {Offered: 102, Verdict: Loss}, {Offered: 102, Verdict: Short},
	}
	p.Conclude(true)
	if p.LimitedBy != Unknown || !strings.Contains(p.Evidence, "disagree") {
		t.Errorf("%+v", p.Answer)
	}
}

func TestLongBacklogsDoNotEndASearchWithNoAnswer(t *testing.T) {
	failed := Trial{Offered: firstRate, Seconds: 1, DrainSeconds: narrowBudget, Verdict: Backlog}
	if step, more := (Search{Trial: time.Second}).Next([]Trial{failed, failed}); !more || step.Rate >= firstRate {
		t.Errorf("%+v, %v", step, more)
	}
}

func TestLadderEndsByItself(t *testing.T) {
	half := rig{collector: 25e3, sender: 1e6}
	if p, _ := half.run(t, Ladder{Trial: time.Second, Share: 0.5}); p.Frames != 20e3 || len(p.Trials) != 8 {
		t.Errorf("%+v after %d trials", p.Answer, len(p.Trials))
	}
	if p, _ := half.run(t, Ladder{Trial: time.Second, Share: 0.5, Top: 40e3}); p.Frames != 24e3 || len(p.Trials) != 10 {
		t.Errorf("%+v after %d trials", p.Answer, len(p.Trials))
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		want    Verdict
		rules   Rules
		trial   Trial
		missing uint64
		reached float64
	}{
		{Pass, Rules{}, Trial{RepliesDropped: 5, DrainSeconds: 0.01}, 0, 0.995},
		{Pass, Rules{Loss: 0.001}, Trial{Gaps: 1}, 10, 1},
		{Loss, Rules{Loss: 0.001}, Trial{Gaps: 1}, 11, 1},
		{Loss, Rules{}, Trial{}, 1, 1}, // unconfirmed is not delivered
		{Loss, Rules{}, Trial{Gaps: 9, DroppedLocally: 2}, 90, 0.5},
		{LocalLoss, Rules{}, Trial{Gaps: 2, DroppedLocally: 2}, 90, 1},
		{Short, Rules{}, Trial{DrainSeconds: 0.1}, 0, 0.98},
		{Backlog, Rules{}, Trial{DrainSeconds: 2}, 0, 0.95},
		{Pushback, Rules{}, Trial{Pauses: 3}, 0, 0.5},
		{Pushback, Rules{}, Trial{CNPs: 3}, 0, 1},
		{Pass, Rules{Loss: 0.001}, Trial{Gaps: 3, NAKs: 3, CNPs: 3}, 10, 1},
		{Pushback, Rules{Loss: 0.001}, Trial{Gaps: 3, NAKs: 3, CNPs: 4}, 10, 1},
		{LocalLoss, Rules{}, Trial{Gaps: 2, DroppedLocally: 2, NAKs: 2, CNPs: 2}, 90, 1},
		{Loss, Rules{Loss: 0.001}, Trial{Unconfirmed: 1}, 1, 1},
		{Backlog, Rules{}, Trial{DrainSeconds: 0.03}, 0, 1},
		{Waiting, Rules{}, Trial{HeldSeconds: 0.4}, 0, 0.5},
		{Windowed, Rules{Windowed: true}, Trial{HeldSeconds: 0.4}, 0, 0.5},
		{Windowed, Rules{Windowed: true}, Trial{DrainSeconds: 0.03}, 0, 1},
		{LineRate, Rules{LineRate: 10_100}, Trial{}, 0, 0.5},
		{Short, Rules{LineRate: 5000}, Trial{}, 0, 0.5},
	} {
		trial := c.trial
		trial.Seconds = 1
		trial.Sent = 10_000
		trial.Acked = 10_000 - c.missing
		trial.Achieved = 10_000
		trial.Delivered = float64(trial.Acked) / (trial.Seconds + trial.DrainSeconds)
		if got := c.rules.Judge(&trial, c.reached); got != c.want {
			t.Errorf("%s for %+v", got, c)
		}
	}
}
