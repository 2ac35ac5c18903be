package xdp

import (
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath/internal/hub"
)

// The two sizes of a chunk, which is at most a page, and how much of a receive buffer
// the kernel keeps for itself.
const (
	smallChunk = 2048
	pageChunk  = 4096
	headroom   = unix.XDP_PACKET_HEADROOM
)

// umemLayout is how a socket's memory, the UMEM, is cut into buffers.
type umemLayout struct {
	// Chunk is the size of a buffer.
	Chunk int
	// Chained says that a frame may span buffers.
	Chained bool
	// RxBuffers is a power of two.
	RxBuffers int
	// ReceiveOnly leaves out the TX ring and its buffers.
	ReceiveOnly bool
	// FirstQueue is the number by which a socket binds to the NIC's queue 0.
	FirstQueue int
}

// layoutFor returns the smallest layout for frames of up to largestFrame bytes.
func layoutFor(largestFrame, rxBuffers int) umemLayout {
	l := umemLayout{Chunk: smallChunk, Chained: largestFrame+headroom > pageChunk, RxBuffers: rxBuffers}
	if largestFrame+headroom > smallChunk {
		l.Chunk = pageChunk
	}
	return l
}

// TxBytes returns the size of the transmit buffers, which come first in the UMEM.
func (l umemLayout) TxBytes() int {
	if l.ReceiveOnly {
		return 0
	}
	return hub.TxRing / 2 * l.Chunk
}

// Bytes returns the size of the UMEM, all of which is locked.
func (l umemLayout) Bytes() int { return l.TxBytes() + l.RxBuffers*l.Chunk }
