package search

import (
	"context"
	"math"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/scenario"
)

// trial offers one rate and waits until the fate of every frame is known.
func (j *Job) trial(
	ctx context.Context, st *sender.Stream, c *workloadCase, p *Point, step Step,
) (Trial, error) {
	o := &j.search
	node := j.dialer.Node
	reportRate := step.Rate / c.share() / p.FramesPerReport
	// Caches of postcards write few frames while they fill, and a burst when they are
	// emptied. So they stay as they are from one trial to the next, and the flows go on.
	_, paths := j.pathsOf(c)
	witness := witnessOf(&c.Options, o)
	cached := paths > 0 && step.Burst == 0 && witness == ByACK
	if !cached || j.reports == nil {
		j.reports = follow(j.workload(c, j.mix, uint64(math.Ceil(float64(step.Burst)/p.FramesPerReport))))
	}
	reports := j.reports
	histograms := make([]result.Histogram, len(node.Workers))
	consumed := make([]result.Histogram, len(node.Workers))
	for i := range histograms {
		histograms[i], consumed[i] = result.NewHistogram(), result.NewHistogram()
	}
	load := sender.Load{
		Workload: reports, Mix: j.mix,
		Schedule:  workload.Schedule{Rate: scenario.Rate{Value: reportRate}, Seed: c.keys.Seed},
		Unflushed: cached, Patient: p.Measure == Goodput, Endless: step.Burst == 0,
		Latency:         func(worker int, sample time.Duration) { histograms[worker].Record(sample) },
		ConsumedLatency: func(worker int, sample time.Duration) { consumed[worker].Record(sample) },
	}
	if step.Burst == 0 {
		load.Duration = step.Duration
	}

	var counted uint64
	var err error
	if witness == ByCount {
		if counted, err = j.restingCount(ctx); err != nil {
			return Trial{}, err
		}
	}
	pauses := watchPauses(node)
	before := st.Progress()
	linkBefore, _ := node.Counters()
	t := Trial{
		Started:    time.Now().UTC(),
		Seconds:    load.Duration.Seconds(),
		Burst:      step.Burst,
		Confirming: step.Confirming,
		Offered:    step.Rate,
	}
	start := clock.Now()
	if err := st.Run(ctx, load); err != nil {
		return t, err
	}
	after := st.Progress()
	link, _ := node.Counters()

	all, allConsumed := result.NewHistogram(), result.NewHistogram()
	for i, worker := range node.Workers {
		worker.Call(func(clock.Time) {
			all.Add(histograms[i].Buckets()...)
			allConsumed.Add(consumed[i].Buckets()...)
		})
	}
	t.Latency = all.Percentiles()
	t.Histogram = all.Buckets()
	count(&t, &before, &after)
	t.Pauses = pauses()
	t.DroppedLocally = link.Port.TxDropped - linkBefore.Port.TxDropped
	t.RepliesDropped = link.Port.RxDropped - linkBefore.Port.RxDropped
	t.AfterGap = rise(max(t.Gaps, t.DroppedLocally), t.Lost)
	t.HeldSeconds = (after.Held - before.Held).Seconds() / float64(len(reports.sources))
	rules := Rules{Loss: o.Loss, LineRate: j.lineRate(p), Windowed: c.Window > 0 || c.Outstanding > 0}
	rules.Witness = witness
	if witness != ByACK {
		t.Consumption = &Consumption{Reports: after.Reports - after.Abandoned - (before.Reports - before.Abandoned)}
	}
	if p.Measure == LosslessRate {
		sending := timeSteadyLoad(&t, start.Add(step.Duration), &after)
		taken := float64(reports.position() + 1)
		if witness == ByHead { // the frames include READs, and reports that found no room were read and not taken
			t.Consumed = after.Consumed - before.Consumed
			t.LagSeconds = (after.Lagging - before.Lagging).Seconds() / float64(max(1, after.Rings))
			t.ConsumedLatency, t.ConsumedHistogram = addLatencies(allConsumed.Buckets())
			t.Achieved = float64(t.Reports) * p.FramesPerReport / sending
			t.Delivered = t.ConsumedRate() * p.FramesPerReport
			if c.Shard.Count <= 1 { // a shard does not know how many of the keys were its own
				taken = float64(t.Reports + 1)
			}
		}
		t.Verdict = rules.Judge(&t, taken/(reportRate*sending))
	} else {
		t.Seconds = max(t.Seconds, after.Ended.Sub(start).Seconds(), time.Microsecond.Seconds())
		t.Achieved = float64(t.Sent+t.Retransmits) / t.Seconds
		t.Delivered = float64(t.Acked) / t.Seconds
		t.Verdict = rules.JudgeUnpaced(&t)
	}
	if witness == ByCount {
		err = j.countConsumed(ctx, &t, counted)
	}
	t.Verdict = rules.judgeConsumer(&t, t.Verdict)
	return t, err
}

// count gives a trial what the stream's counts have grown by.
func count(t *Trial, before, after *sender.Progress) {
	t.Sent = after.Sent - before.Sent
	t.Acked = after.Acked - before.Acked
	t.Lost = rise(before.Lost, after.Lost)
	t.Gaps = after.Gaps - before.Gaps
	t.Retransmits = after.Retransmits - before.Retransmits
	t.Unconfirmed = rise(t.Acked+t.Lost, t.Sent)
	t.NAKs = after.NAKs - before.NAKs
	t.CNPs = after.CNPs - before.CNPs
	var reports dta.Counts
	for p := range reports {
		reports[p] = after.ByPrimitive[p] - before.ByPrimitive[p]
	}
	t.ReportsByPrimitive = reports.ByName()
	t.PathsWhole = after.Paths.Whole - before.Paths.Whole
	t.PathsEvicted = after.Paths.Evicted - before.Paths.Evicted
}

// timeSteadyLoad fills in the rates of a trial that was to end at a time, and returns
// the seconds for which it sent.
func timeSteadyLoad(t *Trial, end clock.Time, after *sender.Progress) (sending float64) {
	var roundTrip time.Duration
	if len(t.Histogram) > 0 {
		roundTrip = time.Duration(t.Histogram[0][0])
	}
	t.DrainSeconds = max(0, after.Ended.Sub(end)-roundTrip).Seconds()
	// Frames that waited in our own queue until after the trial were not sent at its rate.
	sending = t.Seconds + max(0, after.UnsentAt.Sub(end)-workload.MostLag).Seconds()
	t.Achieved = float64(t.Sent) / sending
	t.Delivered = float64(t.Acked) / (t.Seconds + t.DrainSeconds)
	return sending
}

// rise returns how much a counter grew, or 0 if it fell.
func rise(from, to uint64) uint64 { return to - min(from, to) }
