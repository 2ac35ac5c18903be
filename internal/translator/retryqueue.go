package translator

import (
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

// RetryQueue is the workload of the reports that wait for one store. A run reads ahead of
// what it writes, so a retry queue takes back what a run was left holding, and gives that to
// the next run first.
type RetryQueue struct {
	*workload.Queue
	reclaimed *workload.Queue // closed
	sources   []*retrySource  // of the last run, by worker
}

// NewRetryQueue returns a retry queue of limit reports for a sender with that many workers.
func NewRetryQueue(workers, limit int) *RetryQueue {
	q := &RetryQueue{Queue: workload.NewQueue(workers, limit), sources: make([]*retrySource, workers)}
	q.Reclaim()
	return q
}

// Open implements workload.Workload.
func (q *RetryQueue) Open(layout *dta.Layout, share *workload.Share) workload.Source {
	s := &retrySource{reclaimed: q.reclaimed.Open(layout, share), queued: q.Queue.Open(layout, share)}
	q.sources[share.Worker] = s
	return s
}

// Reclaim is called after each run.
func (q *RetryQueue) Reclaim() {
	q.reclaimed = workload.NewQueue(len(q.sources), math.MaxInt)
	sources := slices.DeleteFunc(slices.Clone(q.sources), func(s *retrySource) bool { return s == nil })
	var furthest uint64
	for _, s := range sources {
		if s.lent != nil {
			q.reclaimed.Push(&s.lent.Reports)
		}
		q.takeBack(s.reclaimed, math.MaxUint64)
		q.takeBack(s.queued, 0) // with none due, it gives only what it has read ahead
		furthest = max(furthest, s.queued.Position())
	}
	// The next connection may share the keys out differently, so all workers go on from one place.
	for _, s := range sources {
		q.takeBack(s.queued, furthest)
	}
	clear(q.sources)
	q.reclaimed.Close()
}

func (q *RetryQueue) takeBack(from workload.Source, limit uint64) {
	const batchLen = 256
	for {
		var batch workload.Batch
		before := from.Position()
		from.Next(&batch, limit, batchLen)
		if batch.Len() == 0 && from.Position() == before {
			return
		}
		q.reclaimed.Push(&batch.Reports)
	}
}

// retrySource is one worker's share of a retry queue.
type retrySource struct {
	reclaimed, queued workload.Source
	caughtUp          bool // with what was reclaimed
	// lent is the run's batch, which the run empties as it writes the reports.
	lent *workload.Batch
}

func (s *retrySource) Position() uint64 { return s.reclaimed.Position() + s.queued.Position() }

func (s *retrySource) Next(q *workload.Batch, limit uint64, n int) bool {
	s.lent = q
	if !s.caughtUp {
		s.caughtUp = !s.reclaimed.Next(q, limit, n)
		if !s.caughtUp || q.Len() > 0 {
			return true
		}
	}
	return s.queued.Next(q, limit, n)
}
