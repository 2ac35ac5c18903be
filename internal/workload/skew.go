package workload

import (
	"math"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/dta"
)

// MostLead is how many reports of a mix one source may be ahead of another. A source that
// waits for its store has read a batch already, so what is sent may differ by twice that.
const MostLead = 2048

// LimitSkew returns the workload for one run of a mix. No source gets more than MostLead
// ahead of the slowest, so the weights hold even where the stores differ in speed. Open
// all its sources before any is read.
func LimitSkew(w Workload) Workload { return &skewLimit{Workload: w} }

// skewLimit keeps the sources of a mix within MostLead of each other.
type skewLimit struct {
	Workload
	sources []*skewLimitedSource
}

func (w *skewLimit) Open(l *dta.Layout, share *Share) Source {
	s := &skewLimitedSource{Source: w.Workload.Open(l, share), all: w, wake: share.Wake}
	if share.Empty() {
		return s.Source
	}
	w.sources = append(w.sources, s)
	return s
}

// bound returns the number of the first report that has to wait.
func (w *skewLimit) bound() uint64 {
	slowest := uint64(math.MaxUint64 - MostLead)
	for _, s := range w.sources {
		slowest = min(slowest, s.reached.Load())
	}
	return slowest + MostLead
}

type skewLimitedSource struct {
	Source
	all  *skewLimit
	wake func()
	// Its own worker writes reached, and sets waiting. The worker that wakes it clears that.
	reached atomic.Uint64
	waiting atomic.Bool
	_       [64]byte
}

func (s *skewLimitedSource) Next(b *Batch, limit uint64, n int) bool {
	before := s.reached.Load()
	bound := s.all.bound()
	if before >= bound {
		s.waiting.Store(true)
		bound = s.all.bound() // or a step of the slowest could be missed
	}
	more := s.Source.Next(b, min(limit, bound), n)
	reached := uint64(math.MaxUint64)
	if more {
		reached = s.Position()
	}
	if reached != before {
		s.reached.Store(reached)
		s.all.release()
	}
	return more
}

// release wakes the sources that may go on.
func (w *skewLimit) release() {
	bound := w.bound()
	for _, s := range w.sources {
		if s.waiting.Load() && s.reached.Load() < bound && s.waiting.Swap(false) {
			s.wake()
		}
	}
}
