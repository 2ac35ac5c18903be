package xsk

import (
	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/internal/link"
)

// The two sizes of a chunk, which is at most a page, and how much of a receive buffer
// the kernel keeps for itself.
const (
	SmallChunk = 2048
	PageChunk  = 4096
	Headroom   = unix.XDP_PACKET_HEADROOM
)

// Layout is how a socket's memory, the UMEM, is cut into buffers.
type Layout struct {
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

// LayoutFor returns the smallest layout for frames of up to largestFrame bytes.
func LayoutFor(largestFrame, rxBuffers int) Layout {
	l := Layout{Chunk: SmallChunk, Chained: largestFrame+Headroom > PageChunk, RxBuffers: rxBuffers}
	if largestFrame+Headroom > SmallChunk {
		l.Chunk = PageChunk
	}
	return l
}

// TxBytes returns the size of the transmit buffers, which come first in the UMEM.
func (l Layout) TxBytes() int {
	if l.ReceiveOnly {
		return 0
	}
	return link.TxRing / 2 * l.Chunk
}

// Bytes returns the size of the UMEM, all of which is locked.
func (l Layout) Bytes() int { return l.TxBytes() + l.RxBuffers*l.Chunk }
