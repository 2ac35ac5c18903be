// Package link owns what the backends of package datapath share: the queue that
// each provides, the arena of transmit buffers, and the sorting of frames by claim.
package link

import "github.com/rocegen/rocegen/datapath"

// Batch is how many frames a Queue's Receive returns if that many are waiting. It is
// a multiple of datapath.FullBatch, so that a batch is still full after the hub has
// taken a few frames out of it.
const Batch = 4 * datapath.FullBatch

// Listener is a Link that also receives on NIC queues that have no port.
type Listener interface {
	// Overheard returns how many frames have come in that way. Any goroutine may call
	// it, also after Close.
	Overheard() uint64
}

// Queue is what a backend provides: one socket on one NIC queue. Package hub makes
// ports of queues. The first five methods keep the contract of datapath.Port, except
// that Receive returns frames whoever claimed them, and RxFrames is left to the hub.
type Queue interface {
	Reserve(n, size int) datapath.Slots
	Commit(n int)
	Flush() (pending int, err error)
	Receive() [][]byte
	Counters() datapath.Counters
	// FD returns a file descriptor that polls readable when Receive has frames, or -1.
	FD() int
	Close() error
}
