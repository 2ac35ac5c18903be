// Package null owns the backend that has frames built into a ring, with their
// descriptors, and then discards them. It measures all but the driver.
package null

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/link"
	"github.com/rocegen/rocegen/internal/link/trace"
)

// Queue implements link.Queue.
type Queue struct {
	link.Arena
	frames uint64
	_      [64]byte // keeps the queues of two workers off one cache line
}

// New returns a queue.
func New() *Queue { return &Queue{Arena: link.NewHeapArena()} }

// Flush implements link.Queue.
func (q *Queue) Flush() (pending int, err error) {
	q.frames += uint64(q.Pending())
	q.Completed = q.Produced
	return 0, nil
}

// Receive implements link.Queue. Nothing ever arrives.
func (q *Queue) Receive() [][]byte { return nil }

// Rings implements trace.Queue. All that is published completes at once.
func (q *Queue) Rings() trace.Rings {
	return trace.Rings{Arena: &q.Arena, Producer: q.Completed, Consumer: q.Completed, Completed: q.Completed}
}

// Counters implements link.Queue.
func (q *Queue) Counters() datapath.Counters { return datapath.Counters{TxFrames: q.frames} }

// FD implements link.Queue.
func (q *Queue) FD() int { return -1 }

// Close implements link.Queue.
func (q *Queue) Close() error { return nil }
