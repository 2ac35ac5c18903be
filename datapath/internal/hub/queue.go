package hub

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
)

// Batch is how many frames a Queue's Receive returns if that many are waiting. It is
// a multiple of datapath.FullBatch, so that a batch is still full after the hub has
// taken a few frames out of it.
const Batch = 4 * datapath.FullBatch

// Queue is what a backend provides: one socket on one NIC queue. The hub makes
// ports of queues. The first five methods keep the contract of datapath.Port, except
// that Receive returns frames whoever claimed them, and RxFrames is left to the hub.
type Queue interface {
	Reserve(n, size int) datapath.Slots
	Commit(n int)
	Flush() (pending int, err error)
	Receive() [][]byte
	Counters() datapath.Counters
	// Rings shows the state of the queue, for the trace.
	Rings() Rings
	// FD returns a file descriptor that polls readable when Receive has frames, or -1.
	FD() int
	Close() error
}

// Rings is the state of a queue. The indices run free.
type Rings struct {
	// Arena holds the descriptors and buffers of the TX ring.
	Arena                  *Arena
	Producer, Consumer     uint32 // of the TX ring
	Completed              uint32 // the consumer of the completion ring
	RxProducer, RxConsumer uint32
	Wakeups                Wakeups
}

// Wakeups counts the system calls that tell the kernel of frames to send.
type Wakeups struct {
	Calls uint32
	Last  unix.Errno
}

// Hidden is the result of a call that a library made and does not report.
const Hidden = ^unix.Errno(0)

// Add notes one call.
func (w *Wakeups) Add(result unix.Errno) {
	w.Calls++
	w.Last = result
}

// SendError turns the result of the wake-up call into that of Flush.
func SendError(errno unix.Errno) error {
	switch errno {
	case 0, unix.EAGAIN, unix.EBUSY, unix.EINTR, unix.ENOBUFS, unix.ENOMEM:
		return nil // what was not taken is still in the ring
	case unix.ENETDOWN:
		return datapath.ErrLinkDown
	case unix.ENXIO, unix.ENODEV:
		return datapath.ErrLinkGone
	}
	return fmt.Errorf("send: %w", errno)
}
