package workload

import (
	"cmp"
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

// Loop is a workload that holds some reports in memory and repeats them. Push
// them all before the first Open.
type Loop struct {
	// Count is the number of reports, or 0 for no end.
	Count uint64
	// Mix divides the reports among primitives. Without it, all reports are of one primitive.
	Mix    Mix
	chains [dta.NumPrimitives]*chain // which copies of the Loop share
}

// Push copies a batch, as Queue.Push does.
func (l *Loop) Push(p dta.Primitive, batch *dta.Reports) {
	if l.chains[p] == nil {
		l.chains[p] = new(chain)
	}
	l.chains[p].add(*batch, newChunk)
}

// Keyspace implements Workload.
func (*Loop) Keyspace(*dta.Layout) uint64 { return 0 }

// Open implements Workload.
func (l *Loop) Open(layout *dta.Layout, share *Share) Source {
	held := l.chains[layout.Primitive]
	if held == nil {
		return absent{}
	}
	return l.Mix.open(layout.Primitive, l.Count, func(count uint64) Source {
		r := &loopReader{first: held.first.Load(), end: cmp.Or(count, math.MaxUint64)}
		r.chunk = r.first
		return partition(r, share)
	})
}

type loopReader struct {
	first, chunk  *chunk
	at            int
	position, end uint64
}

func (r *loopReader) Position() uint64 { return r.position }

func (r *loopReader) next(batch *dta.Reports, limit uint64, n int) bool {
	if r.at == int(r.chunk.published.Load()) {
		r.chunk = cmp.Or(r.chunk.next.Load(), r.first)
		r.at = 0
	}
	r.chunk.read(batch, r.at, due(r.position, min(limit, r.end), n))
	r.at += batch.Len()
	r.position += uint64(batch.Len())
	return r.position < r.end
}
