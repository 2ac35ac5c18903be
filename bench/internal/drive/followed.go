package drive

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
	sources map[int]*resumed // by worker
}

func follow(keys workload.Generated) *followed {
	return &followed{Workload: &keys, sources: map[int]*resumed{}}
}

func (f *followed) Open(l *dta.Layout, share *workload.Share) workload.Source {
	if share.Empty() {
		return f.Workload.Open(l, share)
	}
	if f.sources[share.Worker] == nil {
		f.sources[share.Worker] = &resumed{source: f.Workload.Open(l, share)}
	}
	r := f.sources[share.Worker]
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
