package workload

import (
	"context"
	"sync/atomic"

	"github.com/rocegen/rocegen/roce/dta"
)

// Queue is a workload that one goroutine pushes reports into. It holds a bounded
// number of batches, and outlives the runs that read it: a later run goes on
// where the last one stopped.
type Queue struct{ readers []*queueReader }

type queueReader struct {
	batches  chan dta.Reports
	wake     atomic.Pointer[func()]
	rest     dta.Reports
	position uint64
}

// NewQueue returns a queue of depth batches for a sender with that many workers.
func NewQueue(workers, depth int) *Queue {
	q := new(Queue)
	for range workers {
		q.readers = append(q.readers, &queueReader{batches: make(chan dta.Reports, depth)})
	}
	return q
}

// Keyspace implements Workload.
func (*Queue) Keyspace(*dta.Layout) uint64 { return 0 }

// Open implements Workload.
func (q *Queue) Open(_ *dta.Layout, share *Share) Source {
	r := q.readers[share.Worker]
	r.position = 0
	r.wake.Store(&share.Wake)
	return r
}

// Push waits for room and adds a batch, which the queue then owns. The reports
// must fit the store: the right width, and hops, lists and slots in range.
func (q *Queue) Push(ctx context.Context, batch dta.Reports) error {
	for _, r := range q.readers {
		select {
		case r.batches <- batch:
			r.notify()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// TryPush is Push without waiting. It reports whether there was room.
func (q *Queue) TryPush(batch dta.Reports) bool {
	for _, r := range q.readers {
		if len(r.batches) == cap(r.batches) {
			return false
		}
	}
	return q.Push(context.Background(), batch) == nil
}

// Close ends the workload after the batches that it holds.
func (q *Queue) Close() {
	for _, r := range q.readers {
		close(r.batches)
		r.notify()
	}
}

func (r *queueReader) notify() {
	if wake := r.wake.Load(); wake != nil {
		(*wake)()
	}
}

func (r *queueReader) Position() uint64 { return r.position }

func (r *queueReader) Next(b *Batch, limit uint64, n int) bool {
	*b = Batch{}
	for r.rest.Len() == 0 {
		var open bool
		select {
		case r.rest, open = <-r.batches:
			if !open {
				return false
			}
		default:
			return true
		}
	}
	r.rest.Cut(int(min(uint64(min(n, r.rest.Len())), limit-min(limit, r.position))), &b.Reports)
	r.position += uint64(b.Len())
	return true
}
