package hub

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/trace"
)

// Batch is how many frames a Queue's Receive returns if that many are waiting. It is
// a multiple of datapath.FullBatch, so that a batch is still full after the hub has
// taken a few frames out of it.
const Batch = 4 * datapath.FullBatch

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

// Queue is what a backend provides: one socket on one NIC queue. The hub makes ports of queues.
// Package trace declares it, as that wraps queues for the backends.
type Queue = trace.Queue
