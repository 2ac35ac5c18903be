package workload

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/dta"
)

// Queue is a workload that one goroutine at a time pushes reports into. It is
// bounded, allocates nothing once it has grown, and outlives the runs that read
// it: a later run goes on where the last one stopped.
type Queue struct {
	chain   chain
	readers []*queueReader
	limit   int
	pushed  atomic.Uint64
	room    chan struct{} // a reader has taken reports
	closed  atomic.Bool
	cut     atomic.Uint64 // if not 0, the count of reports at which a run ends

	mutex sync.Mutex
	free  []*chunk
}

// queueReader is one worker's place in a queue.
type queueReader struct {
	queue *Queue
	wake  atomic.Pointer[func()]
	read  atomic.Uint64 // over all runs

	chunk  *chunk
	at     int
	opened uint64 // what read was when the run began
	_      [64]byte
}

// NewQueue returns a queue of limit reports for a sender with that many workers.
func NewQueue(workers, limit int) *Queue {
	q := &Queue{limit: limit, room: make(chan struct{}, 1)}
	for range workers {
		q.readers = append(q.readers, &queueReader{queue: q})
	}
	return q
}

// Keyspace implements Workload.
func (*Queue) Keyspace(*dta.Layout) uint64 { return 0 }

// Open implements Workload.
func (q *Queue) Open(_ *dta.Layout, share *Share) Source {
	r := q.readers[share.Worker]
	r.opened = r.read.Load()
	r.wake.Store(&share.Wake)
	return partition(r, share)
}

// Len returns how many reports the slowest worker has yet to read.
func (q *Queue) Len() int {
	least := uint64(math.MaxUint64)
	for _, r := range q.readers {
		least = min(least, r.read.Load())
	}
	return int(q.pushed.Load() - least)
}

// Room returns how many more reports the queue should be given.
func (q *Queue) Room() int { return max(0, q.limit-q.Len()) }

// Await waits until the queue is at most half full.
func (q *Queue) Await(ctx context.Context) error { return q.awaitAtMost(ctx, q.limit/2) }

// AwaitEmpty waits until every worker has read all that was pushed.
func (q *Queue) AwaitEmpty(ctx context.Context) error { return q.awaitAtMost(ctx, 0) }

func (q *Queue) awaitAtMost(ctx context.Context, reports int) error {
	for q.Len() > reports {
		select {
		case <-q.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Push copies a batch into the queue and never waits: the caller keeps the bound,
// with Room or Await. The reports must fit the store: the right width, and hops,
// lists and slots in range.
func (q *Queue) Push(batch *dta.Reports) {
	if batch.Len() == 0 {
		return
	}
	q.pushed.Add(uint64(batch.Len())) // first, so that no reader is ever ahead of it
	q.chain.add(*batch, q.getChunk)
	q.notify()
}

func (q *Queue) getChunk(like *dta.Reports) *chunk {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.free) == 0 {
		q.free = append(q.free, newChunk(like))
	}
	c := q.free[len(q.free)-1]
	q.free = q.free[:len(q.free)-1]
	c.published.Store(0)
	c.next.Store(nil)
	c.readers.Store(int64(len(q.readers)))
	return c
}

func (q *Queue) leave(c *chunk) {
	if c.readers.Add(-1) == 0 {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		q.free = append(q.free, c)
	}
}

// Close ends the workload after the reports that it holds.
func (q *Queue) Close() {
	q.closed.Store(true)
	q.notify()
}

// Cut ends the workload after the reports that it holds now, until Mend. More may be pushed
// meanwhile, and a worker may yet read a few of those. It does nothing if none was ever pushed.
func (q *Queue) Cut() {
	q.cut.Store(q.pushed.Load())
	q.notify()
}

// Mend undoes Cut.
func (q *Queue) Mend() { q.cut.Store(0) }

func (q *Queue) notify() {
	for _, r := range q.readers {
		if wake := r.wake.Load(); wake != nil {
			(*wake)()
		}
	}
}

func (r *queueReader) Position() uint64 { return r.read.Load() - r.opened }

func (r *queueReader) next(batch *dta.Reports, limit uint64, n int) bool {
	q := r.queue
	closed := q.closed.Load() // before the count, or a last Push could be missed
	if r.chunk == nil {
		r.chunk = q.chain.first.Load()
	} else if next := r.chunk.next.Load(); r.at == chunkLen && next != nil {
		q.leave(r.chunk)
		r.chunk = next
		r.at = 0
	}
	*batch = dta.Reports{}
	if cut := q.cut.Load(); cut != 0 && r.read.Load() >= cut {
		return false
	}
	if r.chunk != nil {
		r.chunk.read(batch, r.at, due(r.Position(), limit, n))
	}
	if batch.Len() == 0 {
		return !closed || r.read.Load() < q.pushed.Load()
	}
	r.at += batch.Len()
	r.read.Add(uint64(batch.Len()))
	if q.Len() <= q.limit/2 {
		select {
		case q.room <- struct{}{}:
		default:
		}
	}
	return true
}

// Gatherer collects single reports of one primitive, and pushes them in batches.
type Gatherer struct {
	Queue *Queue
	batch dta.Reports
}

// Add copies a report, which must fit the store.
func (g *Gatherer) Add(r *dta.Report) {
	b := &g.batch
	if b.Redundancy != int(r.Redundancy) || b.Immediate != r.Immediate {
		g.Flush()
		b.Redundancy = int(r.Redundancy)
		b.Immediate = r.Immediate
	}
	b.Keys = append(b.Keys, r.Key)
	b.Data = append(b.Data, r.Data...)
	b.Width = len(r.Data)
	if r.Primitive.Traits().Paths {
		b.Hops = append(b.Hops, r.Hop)
	}
}

// AddBatch is Add for many reports.
func (g *Gatherer) AddBatch(more *dta.Reports) {
	b := &g.batch
	if b.Redundancy != more.Redundancy || b.Immediate != more.Immediate {
		g.Flush()
		b.Redundancy = more.Redundancy
		b.Immediate = more.Immediate
	}
	b.Keys = append(b.Keys, more.Keys...)
	b.Data = append(b.Data, more.Data...)
	b.Hops = append(b.Hops, more.Hops...)
	b.Width = more.Width
}

// Batch returns what was added, for a caller that appends more reports of the same kind.
func (g *Gatherer) Batch() *dta.Reports { return &g.batch }

// Flush pushes what was added.
func (g *Gatherer) Flush() {
	g.Queue.Push(&g.batch)
	g.batch.Reset()
}
