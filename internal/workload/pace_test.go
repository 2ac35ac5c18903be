package workload

import (
	"math"
	"testing"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/scenario"
)

// follow returns the reports of each millisecond, for a sender that is away for a while.
func follow(s Schedule, rate float64, awayFrom, awayTo clock.Time) (perMilli []float64, total uint64) {
	p := NewPacer(s, rate, 0)
	perMilli = make([]float64, 2000)
	for now := clock.Time(0); now.Sub(0) < 2*time.Second; now = p.Wake(now, total) {
		if now >= awayFrom && now < awayTo {
			now = awayTo
		}
		due := max(total, p.Due(now, total))
		perMilli[now.Sub(0)/time.Millisecond] += float64(due - total)
		total = due
	}
	return perMilli, total
}

func TestEveryPatternKeepsTheMeanAndItsOwnSpread(t *testing.T) {
	// The variance of the count in a millisecond, of which 100 is the mean.
	for pattern, want := range map[scenario.Pattern][2]float64{scenario.Steady: {0, 5}, scenario.Poisson: {85, 120},
		scenario.Bursts: {89_000, 91_000}} {
		perMilli, total := follow(Schedule{Pattern: pattern, Burst: 1000, Seed: 1}, 100_000, 0, 0)
		var variance float64
		for _, n := range perMilli {
			variance += (n - 100) * (n - 100) / float64(len(perMilli))
		}
		if math.Abs(float64(total)/200_000-1) > 0.005 || variance < want[0] || variance > want[1] {
			t.Errorf("%s: %d reports, variance %.1f", pattern, total, variance)
		}
	}
}

func TestNoFloodAfterAStall(t *testing.T) {
	for _, pattern := range []scenario.Pattern{scenario.Steady, scenario.Poisson} {
		perMilli, total := follow(Schedule{Pattern: pattern}, 100_000, clock.Time(500*time.Millisecond),
			clock.Time(1500*time.Millisecond))
		if most := 1.3 * 100_000 * MostLag.Seconds(); perMilli[1500] > most || total > 103_000 {
			t.Errorf("%s: %v at once, %d in all", pattern, perMilli[1500], total)
		}
	}
}

func TestStepsKeepTheirCountsAndTheirTimes(t *testing.T) {
	const ms = time.Millisecond
	steps := []scenario.Step{{Rate: scenario.Rate{Value: 10_000}, Duration: 500 * ms},
		{Rate: scenario.Rate{}, Duration: 300 * ms},
		{Rate: scenario.Rate{Value: 50_000}, Duration: 200 * ms},
		{Rate: scenario.Rate{Value: 1000}, Duration: 500 * ms}}
	sum := func(perMilli []float64) (reports float64) {
		for _, n := range perMilli {
			reports += n
		}
		return reports
	}
	for _, c := range []struct {
		name             string
		pattern          scenario.Pattern
		awayFrom, awayTo time.Duration
		want             [5]float64 // the last is after the end
		slack            float64
	}{
		{"steady", scenario.Steady, 0, 0, [5]float64{5000, 0, 10_000, 500, 0}, 0},
		{"poisson", scenario.Poisson, 0, 0, [5]float64{5000, 0, 10_000, 500, 0}, 0.15},
		{"bursts", scenario.Bursts, 0, 0, [5]float64{5000, 0, 10_000, 500, 0}, 0},
		// What a stall has cost is not made up in the pause, nor does it put off the next step.
		{"a stall into the pause", scenario.Steady, 400 * ms, 600 * ms, [5]float64{4000, 0, 10_000, 500, 0}, 0.001},
		{"a stall over a whole step", scenario.Steady, 700 * ms, 1005 * ms, [5]float64{5000, 0, 0, 750, 0}, 0.01},
	} {
		s := Schedule{Pattern: c.pattern, Burst: 100, Steps: steps}
		perMilli, _ := follow(s, 0, clock.Time(c.awayFrom), clock.Time(c.awayTo))
		// A step's last reports may be taken a wake-up after its end.
		for i, span := range [5][2]int{{0, 501}, {501, 800}, {800, 1000}, {1000, 1501}, {1501, 2000}} {
			got := sum(perMilli[span[0]:span[1]])
			if math.Abs(got-c.want[i]) > 2+c.slack*c.want[i] {
				t.Errorf("%s: step %d has %v reports, want %v", c.name, i+1, got, c.want[i])
			}
		}
	}
}
