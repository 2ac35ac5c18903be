package sender

import (
	"sync"
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/result"
	"github.com/rocegen/rocegen/scenario"
)

// timeline takes the counts of each step from the workers of a run. The zero timeline is ready for use.
type timeline struct {
	mutex   sync.Mutex
	watches []*stepWatch
}

// steps returns the steps that the run has reached. Call it when the run has ended.
func (t *timeline) steps() (steps []scenario.StepSummary) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, w := range t.watches {
		for i, histogram := range w.histograms[:len(w.done)] {
			if histogram != nil {
				w.done[i].Histogram = histogram.Buckets()
			}
		}
		steps = result.AddSteps(steps, w.done)
	}
	return steps
}

// stepWatch is one generator's part of a timeline. Its methods do nothing on a nil one.
type stepWatch struct {
	steps []scenario.Step
	share float64 // of the steps' rates that this generator answers for

	samples    []time.Duration // of this poll
	done       []scenario.StepSummary
	histograms []*result.Histogram // by step; nil before its first sample
	begun      clock.Time          // the present step
	before     Progress            // when it began
}

func (t *timeline) watch(steps []scenario.Step, share float64, start clock.Time) *stepWatch {
	if t == nil || len(steps) == 0 {
		return nil
	}
	w := &stepWatch{
		steps: steps, share: share, begun: start, histograms: make([]*result.Histogram, len(steps)),
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.watches = append(t.watches, w)
	return w
}

// sample notes a latency. Requesters take those before the generator has its poll, at that poll's time.
func (w *stepWatch) sample(sample time.Duration) {
	if w != nil {
		w.samples = append(w.samples, sample)
	}
}

// poll sorts the samples into the steps in which their frames were due.
func (w *stepWatch) poll(now clock.Time) {
	if w == nil {
		return
	}
	for _, sample := range w.samples {
		w.record(now.Add(-sample), sample)
	}
	w.samples = w.samples[:0]
}

func (w *stepWatch) record(due clock.Time, sample time.Duration) {
	i := min(len(w.done), len(w.steps)-1)
	for begun := w.begun; i > 0 && due < begun; begun = begun.Add(-w.steps[i].Duration) {
		i--
	}
	if w.histograms[i] == nil {
		histogram := result.NewHistogram()
		w.histograms[i] = &histogram
	}
	w.histograms[i].Record(sample)
}

// begin leaves out what the feed has done in earlier runs.
func (w *stepWatch) begin(now clock.Time, f *feed) {
	if w != nil {
		w.before = *f.progress(now)
	}
}

// reach closes the steps before the one with that index.
func (w *stepWatch) reach(index int, now clock.Time, f *feed) {
	for w != nil && len(w.done) < index {
		length := w.steps[len(w.done)].Duration
		w.close(length, f.progress(now))
		w.begun = w.begun.Add(length)
	}
}

// finish closes the step in which the generator stopped taking reports, at that time.
func (w *stepWatch) finish(stopped, now clock.Time, f *feed) {
	if w != nil {
		w.close(min(max(0, stopped.Sub(w.begun)), w.steps[len(w.done)].Duration), f.progress(now))
	}
}

// handOver leaves it to the next run to tell what the steps offered.
func (w *stepWatch) handOver() {
	for i := 0; w != nil && i < len(w.done); i++ {
		w.done[i].OfferedReportsPerSecond = 0
	}
}

func (w *stepWatch) close(length time.Duration, p *Progress) {
	before := &w.before
	p.Lost = max(p.Lost, before.Lost) // it falls when a frame arrives late
	w.done = append(w.done, scenario.StepSummary{
		Seconds:                 length.Seconds(),
		OfferedReportsPerSecond: w.share * w.steps[len(w.done)].Rate.Value,
		Reports:                 p.Reports - before.Reports,
		FramesSent:              p.Sent - before.Sent,
		FramesAcked:             p.Acked - before.Acked,
		FramesLost:              p.Lost - before.Lost,
		Retransmits:             p.Retransmits - before.Retransmits,
		NAKs:                    p.NAKs - before.NAKs,
		CNPs:                    p.CNPs - before.CNPs,
	})
	w.before = *p
}
