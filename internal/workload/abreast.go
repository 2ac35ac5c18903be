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
func LimitSkew(w Workload) Workload { return &abreast{Workload: w} }

type abreast struct {
	Workload
	sources []*abreastSource
}

func (a *abreast) Open(l *dta.Layout, share *Share) Source {
	s := &abreastSource{Source: a.Workload.Open(l, share), all: a, wake: share.Wake}
	if share.Empty() {
		return s.Source
	}
	a.sources = append(a.sources, s)
	return s
}

// bound returns the number of the first report that has to wait.
func (a *abreast) bound() uint64 {
	slowest := uint64(math.MaxUint64 - MostLead)
	for _, s := range a.sources {
		slowest = min(slowest, s.reached.Load())
	}
	return slowest + MostLead
}

type abreastSource struct {
	Source
	all  *abreast
	wake func()
	// Its own worker writes reached, and sets waiting. The worker that wakes it clears that.
	reached atomic.Uint64
	waiting atomic.Bool
	_       [64]byte
}

func (s *abreastSource) Next(b *Batch, limit uint64, n int) bool {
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
func (a *abreast) release() {
	bound := a.bound()
	for _, s := range a.sources {
		if s.waiting.Load() && s.reached.Load() < bound && s.waiting.Swap(false) {
			s.wake()
		}
	}
}
