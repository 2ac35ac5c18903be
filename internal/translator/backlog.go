package translator

import (
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

// Backlog is the workload of the reports that wait for one store. A run reads ahead of
// what it writes, so a backlog takes back what a run was left holding, and gives that to
// the next run first.
type Backlog struct {
	*workload.Queue
	reclaimed *workload.Queue  // closed
	sources   []*backlogSource // of the last run, by worker
}

// NewBacklog returns a backlog of limit reports for a sender with that many workers.
func NewBacklog(workers, limit int) *Backlog {
	b := &Backlog{Queue: workload.NewQueue(workers, limit), sources: make([]*backlogSource, workers)}
	b.Reclaim()
	return b
}

// Open implements workload.Workload.
func (b *Backlog) Open(layout *dta.Layout, share *workload.Share) workload.Source {
	s := &backlogSource{reclaimed: b.reclaimed.Open(layout, share), queued: b.Queue.Open(layout, share)}
	b.sources[share.Worker] = s
	return s
}

// Reclaim is called after each run.
func (b *Backlog) Reclaim() {
	b.reclaimed = workload.NewQueue(len(b.sources), math.MaxInt)
	sources := slices.DeleteFunc(slices.Clone(b.sources), func(s *backlogSource) bool { return s == nil })
	var furthest uint64
	for _, s := range sources {
		if s.lent != nil {
			b.reclaimed.Push(&s.lent.Reports)
		}
		b.takeBack(s.reclaimed, math.MaxUint64)
		b.takeBack(s.queued, 0) // with none due, it gives only what it has read ahead
		furthest = max(furthest, s.queued.Position())
	}
	// The next connection may share the keys out differently, so all workers go on from one place.
	for _, s := range sources {
		b.takeBack(s.queued, furthest)
	}
	clear(b.sources)
	b.reclaimed.Close()
}

func (b *Backlog) takeBack(from workload.Source, limit uint64) {
	const batchLen = 256
	for {
		var batch workload.Batch
		before := from.Position()
		from.Next(&batch, limit, batchLen)
		if batch.Len() == 0 && from.Position() == before {
			return
		}
		b.reclaimed.Push(&batch.Reports)
	}
}

// backlogSource is one worker's share of a backlog.
type backlogSource struct {
	reclaimed, queued workload.Source
	caughtUp          bool // with what was reclaimed
	// lent is the run's batch, which the run empties as it writes the reports.
	lent *workload.Batch
}

func (s *backlogSource) Position() uint64 { return s.reclaimed.Position() + s.queued.Position() }

func (s *backlogSource) Next(b *workload.Batch, limit uint64, n int) bool {
	s.lent = b
	if !s.caughtUp {
		s.caughtUp = !s.reclaimed.Next(b, limit, n)
		if !s.caughtUp || b.Len() > 0 {
			return true
		}
	}
	return s.queued.Next(b, limit, n)
}
