package workload

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/dta"
)

// Queue is a workload that one goroutine at a time pushes reports into. It is
// bounded, allocates nothing once it has grown, and outlives the runs that read
// it: a later run goes on where the last one stopped.
type Queue struct {
	readers []*queueReader
	limit   int
	room    chan struct{} // a reader has taken reports
	closed  atomic.Bool
}

// backlog is reports in columns, cut into runs that agree in all else.
type backlog struct {
	dta.Reports
	runs []run
}

type run struct {
	length, copies int
	immediate      bool
}

// queueReader has two backlogs, and swaps them when it has read its own.
type queueReader struct {
	queue *Queue
	held  atomic.Int64 // reports in both
	wake  atomic.Pointer[func()]

	mutex   sync.Mutex
	filling backlog

	own      backlog
	rest     backlog // what is unread of own
	position uint64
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
	r.position = 0
	r.wake.Store(&share.Wake)
	return r
}

// Len returns how many reports the slowest worker has yet to read.
func (q *Queue) Len() (n int) {
	for _, r := range q.readers {
		n = max(n, int(r.held.Load()))
	}
	return n
}

// Room returns how many more reports the queue should be given.
func (q *Queue) Room() int { return max(0, q.limit-q.Len()) }

// Await waits until the queue is at most half full.
func (q *Queue) Await(ctx context.Context) error {
	for q.Len() > q.limit/2 {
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
	for _, r := range q.readers {
		r.mutex.Lock()
		r.filling.add(batch)
		r.held.Add(int64(batch.Len()))
		r.mutex.Unlock()
		r.notify()
	}
}

func (b *backlog) add(batch *dta.Reports) {
	b.Keys = append(b.Keys, batch.Keys...)
	b.Data = append(b.Data, batch.Data...)
	b.Hops = append(b.Hops, batch.Hops...)
	b.Width = batch.Width
	last := len(b.runs) - 1
	if last >= 0 && b.runs[last].copies == batch.Copies && b.runs[last].immediate == batch.Immediate {
		b.runs[last].length += batch.Len()
	} else {
		b.runs = append(b.runs, run{batch.Len(), batch.Copies, batch.Immediate})
	}
}

// Close ends the workload after the reports that it holds.
func (q *Queue) Close() {
	q.closed.Store(true)
	for _, r := range q.readers {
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
	closed := r.queue.closed.Load() // before held, or a last Push could be missed
	if r.held.Load() == 0 {
		return !closed
	}
	if len(r.rest.runs) == 0 {
		r.own.Reset()
		r.own.runs = r.own.runs[:0]
		r.mutex.Lock()
		r.own, r.filling = r.filling, r.own
		r.mutex.Unlock()
		r.rest = r.own
	}
	first := &r.rest.runs[0]
	n = int(min(uint64(min(n, first.length)), limit-min(limit, r.position)))
	r.rest.Cut(n, &b.Reports)
	b.Copies = first.copies
	b.Immediate = first.immediate
	first.length -= n
	if first.length == 0 {
		r.rest.runs = r.rest.runs[1:]
	}
	r.position += uint64(n)
	r.held.Add(int64(-n))
	select {
	case r.queue.room <- struct{}{}:
	default:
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
	if b.Copies != int(r.Copies) || b.Immediate != r.Immediate {
		g.Flush()
		b.Copies = int(r.Copies)
		b.Immediate = r.Immediate
	}
	b.Keys = append(b.Keys, r.Key)
	b.Data = append(b.Data, r.Data...)
	b.Width = len(r.Data)
	if r.Primitive.Traits().Paths {
		b.Hops = append(b.Hops, r.Hop)
	}
}

// Flush pushes what was added.
func (g *Gatherer) Flush() {
	g.Queue.Push(&g.batch)
	g.batch.Reset()
}
