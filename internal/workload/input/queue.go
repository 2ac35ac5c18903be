package input

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/workload"
)

// Queue is the workload of one run over an input, with a queue for each primitive. One
// goroutine puts the reports in, and waits while any queue is full.
//
// The reader of a queue cannot tell where its reports stood among those of the others. So
// where there are several, the input queue keeps the run's pace itself.
type Queue struct {
	// gatherers make long batches of rows whose primitives take turns.
	gatherers [dta.NumPrimitives]workload.Gatherer
	mixed     bool
	gathered  int

	pacer      *workload.Pacer
	taken, due uint64
	pushed     atomic.Uint64 // of taken
}

// NewQueue returns an input queue for a sender with that many workers. It goes on from one
// that has taken so many reports.
func NewQueue(workers int, primitives []dta.Primitive, taken uint64) *Queue {
	const ahead = 1 << 16
	c := &Queue{mixed: len(primitives) > 1, taken: taken}
	c.pushed.Store(taken)
	for _, p := range primitives {
		c.gatherers[p].Queue = workload.NewQueue(workers, ahead)
	}
	return c
}

// Pace gives the input queue the run's timetable, before the first Put.
func (c *Queue) Pace(pacer *workload.Pacer) { c.pacer = pacer }

// Taken returns how many reports it was given.
func (c *Queue) Taken() uint64 { return c.taken }

// Keyspace implements workload.Workload.
func (*Queue) Keyspace(*dta.Layout) uint64 { return 0 }

// Open implements workload.Workload.
func (c *Queue) Open(l *dta.Layout, share *workload.Share) workload.Source {
	source := c.gatherers[l.Primitive].Queue.Open(l, share)
	if !c.mixed {
		return source
	}
	return pacedSource{source, &c.pushed}
}

// pacedSource is a source whose reports are due as soon as they are there.
type pacedSource struct {
	workload.Source
	pushed *atomic.Uint64
}

func (s pacedSource) Position() uint64 { return s.pushed.Load() }

func (s pacedSource) Next(b *workload.Batch, _ uint64, n int) bool {
	// An empty batch has to mean that the queue is empty, as the position does not show a step.
	for {
		before := s.Source.Position()
		if more := s.Source.Next(b, math.MaxUint64, n); !more || b.Len() > 0 || s.Source.Position() == before {
			return more
		}
	}
}

// Put copies a batch of one of the input queue's primitives.
func (c *Queue) Put(ctx context.Context, p dta.Primitive, batch *dta.Reports) error {
	if !c.mixed {
		c.taken += uint64(batch.Len())
		c.gatherers[p].Queue.Push(batch)
		return c.Flush(ctx)
	}
	for at := 0; at < batch.Len(); {
		if err := c.awaitDue(ctx); err != nil {
			return err
		}
		n := int(min(uint64(batch.Len()-at), c.due-c.taken))
		var part dta.Reports
		batch.Slice(at, n, &part)
		c.gatherers[p].AddBatch(&part)
		at += n
		c.taken += uint64(n)
		c.gathered += n
	}
	const enough = 1024
	if c.gathered < enough {
		return nil
	}
	return c.Flush(ctx)
}

// awaitDue waits until the next report is due.
func (c *Queue) awaitDue(ctx context.Context) error {
	for c.taken >= c.due {
		now := clock.Now()
		c.due = c.pacer.Due(now, c.taken)
		if c.taken < c.due {
			break
		}
		if err := c.Flush(ctx); err != nil {
			return err
		}
		if err := sleepUntil(ctx, c.pacer.Wake(now, c.taken)); err != nil {
			return err
		}
	}
	return nil
}

// each visits the gatherers that have a queue.
func (c *Queue) each(yield func(*workload.Gatherer) bool) {
	for i := range c.gatherers {
		if g := &c.gatherers[i]; g.Queue != nil && !yield(g) {
			return
		}
	}
}

func (c *Queue) push() {
	c.gathered = 0
	c.pushed.Store(c.taken)
	for g := range c.each {
		g.Flush()
	}
}

// Flush hands on all that was put, and waits until every queue has room.
func (c *Queue) Flush(ctx context.Context) error {
	c.push()
	for g := range c.each {
		if g.Queue.Room() > 0 {
			continue
		}
		if err := g.Queue.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Drain is Flush, but waits until every queue is empty.
func (c *Queue) Drain(ctx context.Context) error {
	c.push()
	for g := range c.each {
		if err := g.Queue.AwaitEmpty(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the workload after all that was put.
func (c *Queue) Close() {
	c.push()
	for g := range c.each {
		g.Queue.Close()
	}
}
