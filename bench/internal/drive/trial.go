package drive

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/rocegen/rocegen/bench/internal/ingest"
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/latency"
	"github.com/rocegen/rocegen/internal/sender"
	"github.com/rocegen/rocegen/internal/workload"
	"github.com/rocegen/rocegen/internal/workload/pace"
)

// followed is a workload that can tell afterwards how far it was read. Frames
// sent cannot tell that, as a shard's share of the keys is not exactly even.
type followed struct {
	workload.Workload
	mutex   sync.Mutex
	sources []workload.Source
}

func (f *followed) Open(l *dta.Layout, share *workload.Share) workload.Source {
	source := f.Workload.Open(l, share)
	if !share.Empty() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.sources = append(f.sources, source)
	}
	return source
}

// position returns how far the slowest worker has come.
func (f *followed) position() uint64 {
	least := uint64(math.MaxUint64)
	for _, source := range f.sources {
		least = min(least, source.Position())
	}
	return least
}

// trial offers one rate and waits until the fate of every frame is known.
func (b *Bench) trial(
	ctx context.Context, st *sender.Stream, c Case, p *ingest.Point, step ingest.Step,
) (ingest.Trial, error) {
	o := &b.options
	station := b.sender.Station
	keys := o.Keys
	whole := step.Rate / b.share(c)
	keys.Lists = o.Stream.Lists
	reports := &followed{Workload: &keys}
	histograms := make([]latency.Histogram, len(station.Workers))
	for i := range histograms {
		histograms[i] = latency.NewHistogram()
	}
	load := sender.Load{
		Workload: reports, Duration: step.Duration,
		Schedule: pace.Schedule{Rate: pace.Rate{Value: whole, Unit: pace.Frames}},
		Latency: func(worker int, sample time.Duration) {
			histograms[worker].Record(sample)
			if o.Latency != nil {
				o.Latency(worker, sample)
			}
		},
	}

	pauses := watchPauses(station)
	before := st.Progress()
	linkBefore, _ := station.Counters()
	t := ingest.Trial{
		Started:    time.Now().UTC(),
		Seconds:    step.Duration.Seconds(),
		Confirming: step.Confirming,
		Offered:    step.Rate,
	}
	end := clock.Now().Add(step.Duration)
	if err := st.Run(ctx, load); err != nil {
		return t, err
	}
	after := st.Progress()
	link, _ := station.Counters()

	all := latency.NewHistogram()
	for i, worker := range station.Workers {
		worker.Call(func(clock.Time) { all.Add(histograms[i].Buckets()...) })
	}
	t.Latency = all.Percentiles()
	t.Histogram = all.Buckets()
	t.Sent = after.Sent - before.Sent
	t.Acked = after.Acked - before.Acked
	t.Lost = rise(before.Lost, after.Lost)
	t.Gaps = after.Gaps - before.Gaps
	t.Unconfirmed = rise(t.Acked+t.Lost, t.Sent)
	t.NAKs = after.NAKs - before.NAKs
	t.CNPs = after.CNPs - before.CNPs
	t.Pauses = pauses()
	t.DroppedLocally = link.Port.TxDropped - linkBefore.Port.TxDropped
	t.RepliesDropped = link.Port.RxDropped - linkBefore.Port.RxDropped
	t.AfterGap = rise(max(t.Gaps, t.DroppedLocally), t.Lost)
	t.HeldSeconds = (after.Held - before.Held).Seconds() / float64(len(reports.sources))
	var roundTrip time.Duration
	if len(t.Histogram) > 0 {
		roundTrip = time.Duration(t.Histogram[0][0])
	}
	t.DrainSeconds = max(0, after.Ended.Sub(end)-roundTrip).Seconds()
	// Frames that waited in our own queue until after the trial were not sent at its rate.
	sending := t.Seconds + max(0, after.UnsentAt.Sub(end)-pace.MostLag).Seconds()
	t.Achieved = float64(t.Sent) / sending
	t.Delivered = float64(t.Acked) / (t.Seconds + t.DrainSeconds)

	due := whole / p.FramesPerReport * sending
	t.Verdict = ingest.Rules{Loss: o.Loss, LineRate: b.lineRate(p), Windowed: o.Windowed}.Judge(&t,
		float64(reports.position()+1)/due)
	return t, nil
}

// rise returns how much a counter grew, or 0 if it fell.
func rise(from, to uint64) uint64 { return to - min(from, to) }
