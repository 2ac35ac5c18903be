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

// sendOnly is the part of a hub.Queue that has no socket, and on which nothing arrives.
type sendOnly struct {
	sent uint64
	_    [64]byte // keeps the queues of two workers off one cache line
}

func (*sendOnly) Receive() [][]byte             { return nil }
func (q *sendOnly) Counters() datapath.Counters { return datapath.Counters{TxFrames: q.sent} }
func (*sendOnly) FD() int                       { return -1 }
func (*sendOnly) Close() error                  { return nil }

// nullQueue implements hub.Queue.
type nullQueue struct {
	hub.Arena
	sendOnly
}

func newNullQueue() *nullQueue { return &nullQueue{Arena: hub.NewHeapArena()} }

// Flush implements hub.Queue.
func (q *nullQueue) Flush() (pending int, err error) {
	q.sent += uint64(q.Pending())
	q.Completed = q.Produced
	return 0, nil
}

// Rings implements hub.Queue. All that is published completes at once.
func (q *nullQueue) Rings() trace.Rings {
	return trace.Rings{Tx: &q.Arena, Producer: q.Completed, Consumer: q.Completed, Completed: q.Completed}
}
