package memory

import (
	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
)

// Arena lends transmit buffers as the backends do, for a program that implements a Port.
type Arena struct{ buffers hub.Arena }

// NewArena returns an arena of 4 MiB, for up to 2,048 frames.
func NewArena() *Arena { return &Arena{hub.NewHeapArena()} }

// Reserve does what that of a Port does.
func (a *Arena) Reserve(n, size int) datapath.Slots { return a.buffers.Reserve(n, size) }

// Commit does what that of a Port does.
func (a *Arena) Commit(n int) { a.buffers.Commit(n) }

// Take appends the committed frames to frames. Their bytes are valid until the next Reserve.
func (a *Arena) Take(frames [][]byte) [][]byte {
	frames = a.buffers.AppendPending(frames)
	a.buffers.Completed = a.buffers.Produced
	return frames
}
