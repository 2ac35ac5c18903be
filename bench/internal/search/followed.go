package search

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

// followed is a workload that can tell afterwards how far a run has read it. Frames
// sent cannot tell that, as a shard's share of the keys is not exactly even. A further
// run goes on where the last one stopped.
type followed struct {
	workload.Workload
	sources map[reader]*resumed
}

// reader is a worker in its work on one primitive.
type reader struct {
	worker    int
	primitive dta.Primitive
}

func follow(w workload.Workload) *followed {
	return &followed{Workload: w, sources: map[reader]*resumed{}}
}

func (f *followed) Open(l *dta.Layout, share *workload.Share) workload.Source {
	if share.Empty() {
		return f.Workload.Open(l, share)
	}
	who := reader{share.Worker, l.Primitive}
	if f.sources[who] == nil {
		f.sources[who] = &resumed{source: f.Workload.Open(l, share)}
	}
	r := f.sources[who]
	r.start += r.Position()
	return r
}

// position returns how far the slowest worker has come.
func (f *followed) position() uint64 {
	least := uint64(math.MaxUint64)
	for _, source := range f.sources {
		least = min(least, source.Position())
	}
	return least
}

// resumed numbers a source's reports from where a run began.
type resumed struct {
	source workload.Source
	start  uint64
}

func (r *resumed) Position() uint64 { return max(r.source.Position(), r.start) - r.start }

func (r *resumed) Next(b *workload.Batch, limit uint64, n int) bool {
	return r.source.Next(b, r.start+min(limit, math.MaxUint64-r.start), n)
}
