package memory

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// OpenNull opens a link that has its frames built into a ring, with their descriptors, and then
// discards them. So it measures all but the driver. It has a port for each of the queues, whose numbers
// show only in the log, which may be nil.
func OpenNull(queues []int, log *trace.Log) (datapath.Link, error) {
	config := hub.Config{Info: datapath.Info{Backend: "null", Mode: datapath.ModeNull}}
	for _, queue := range queues {
		config.Queues = append(config.Queues, log.Wrap(newNullQueue(), queue))
	}
	log.Step("null", nil, trace.Int("queues", len(queues))) // it asks nothing of the kernel
	return hub.Open(config)
}

// nullQueue implements hub.Queue.
type nullQueue struct {
	hub.Arena
	frames uint64
	_      [64]byte // keeps the queues of two workers off one cache line
}

func newNullQueue() *nullQueue { return &nullQueue{Arena: hub.NewHeapArena()} }

// Flush implements hub.Queue.
func (q *nullQueue) Flush() (pending int, err error) {
	q.frames += uint64(q.Pending())
	q.Completed = q.Produced
	return 0, nil
}

// Receive implements hub.Queue. Nothing ever arrives.
func (q *nullQueue) Receive() [][]byte { return nil }

// Rings implements hub.Queue. All that is published completes at once.
func (q *nullQueue) Rings() trace.Rings {
	return trace.Rings{Tx: &q.Arena, Producer: q.Completed, Consumer: q.Completed, Completed: q.Completed}
}

// Counters implements hub.Queue.
func (q *nullQueue) Counters() datapath.Counters { return datapath.Counters{TxFrames: q.frames} }

// FD implements hub.Queue.
func (q *nullQueue) FD() int { return -1 }

// Close implements hub.Queue.
func (q *nullQueue) Close() error { return nil }
