package hub

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/internal/simd"
)

// Descriptor points at one buffer. It has the layout of the kernel's xdp_desc.
type Descriptor = simd.Descriptor

// Continued says, in Options, that the frame goes on in the next descriptor.
const Continued = 1

// LargestFrame is the length of the longest frame that any link sends.
const LargestFrame = 16 << 10

// TxRing is the number of descriptors that every backend's arena has.
const TxRing = 2048

// Arena hands out transmit buffers in the order in which they come back, and
// describes them in a ring. Small frames are packed close together, and so
// share the cache better than one frame a chunk would. Strides are powers of
// two, so a buffer crosses no chunk unless it is longer than one.
type Arena struct {
	// Produced and Completed count descriptors. The backend advances Completed.
	Produced, Completed uint32

	mem   []byte // descriptor addresses are offsets in it
	ring  []Descriptor
	chunk int
	head  int // where the next buffer may start

	start, stride, size int // of the last Reserve, in bytes
}

// NewArena returns an arena over mem. The length of ring is a power of two, and
// so is chunk, the most that one descriptor covers.
func NewArena(mem []byte, ring []Descriptor, chunk int) Arena {
	return Arena{mem: mem, ring: ring, chunk: chunk}
}

// NewHeapArena returns an arena for a backend whose device reads the buffers
// only during Flush. It has one descriptor a frame.
func NewHeapArena() Arena {
	const size, chunk = 4 << 20, 1 << 16
	return NewArena(make([]byte, size), make([]Descriptor, TxRing), chunk)
}

// Pending returns the number of descriptors that are not completed.
func (a *Arena) Pending() int { return int(a.Produced - a.Completed) }

// Descriptor returns the descriptor with the free-running index i.
func (a *Arena) Descriptor(i uint32) Descriptor { return a.ring[i&uint32(len(a.ring)-1)] }

// Buffer returns the bytes of the descriptor with the free-running index i.
func (a *Arena) Buffer(i uint32) []byte {
	d := a.Descriptor(i)
	return a.mem[d.Addr:][:d.Len]
}

// AppendPending appends the bytes of each descriptor that is not completed.
func (a *Arena) AppendPending(frames [][]byte) [][]byte {
	n := a.Pending()
	frames = slices.Grow(frames, n)[:len(frames)+n]
	mem, ring, first := unsafe.Pointer(unsafe.SliceData(a.mem)), a.ring, int(a.Completed)
	for i, out := 0, frames[len(frames)-n:]; i < len(out); i++ { // the arena made the descriptors, so they are within it
		d := &ring[(first+i)&(len(ring)-1)]
		out[i] = unsafe.Slice((*byte)(unsafe.Add(mem, d.Addr)), d.Len)
	}
	return frames
}

// Place implements trace.TxRing.
func (a *Arena) Place(i uint32) (offset uint64, continued bool) {
	d := a.Descriptor(i)
	return d.Addr, d.Options&Continued != 0
}

// Reserve implements Queue.Reserve.
func (a *Arena) Reserve(n, size int) datapath.Slots {
	const leastStride, mixedArea = 128, 1 << 20
	shift := bits.Len(uint(size+datapath.Slack-1) | (leastStride - 1))
	stride := 1 << shift
	free := len(a.ring) - a.Pending()
	if size > a.chunk {
		free /= (size + a.chunk - 1) / a.chunk
	}
	// Wrapping once a full ring would fit keeps small frames in a small area.
	limit := len(a.ring) << shift
	if a.stride > stride { // as at the end of a long message, which must not keep long frames in that area too
		limit = max(limit, min(len(a.ring)*a.stride, mixedArea))
	}
	limit = min(limit, len(a.mem))
	oldest := limit
	if a.Pending() > 0 {
		oldest = int(a.Descriptor(a.Completed).Addr)
	}
	start := (a.head + stride - 1) &^ (stride - 1)
	end := limit
	if a.Pending() > 0 && oldest >= a.head {
		end = oldest
	} else if start+stride > limit {
		start = 0
		end = oldest
	}
	n = min(n, free, (end-start)>>shift)
	if n <= 0 {
		return datapath.Slots{}
	}
	a.start = start
	a.stride = stride
	a.size = size
	return datapath.Slots{Mem: a.mem[start : start+n*stride], Stride: stride}
}

// Commit implements Queue.Commit.
func (a *Arena) Commit(n int) {
	if n == 0 {
		return
	}
	a.head = a.start + n*a.stride
	if a.size > a.chunk {
		a.commitSplit(n)
		return
	}
	if n == 1 { // as for each frame of messages whose last frame is short
		a.ring[a.Produced&uint32(len(a.ring)-1)] = Descriptor{Addr: uint64(a.start), Len: uint32(a.size)}
		a.Produced++
		return
	}
	addr := uint64(a.start)
	stride := uint64(a.stride)
	size := uint32(a.size)
	for n > 0 {
		run := a.ring[a.Produced&uint32(len(a.ring)-1):]
		run = run[:min(n, len(run))]
		run[0] = Descriptor{Addr: addr, Len: size}
		done := simd.Describe(run, stride)
		describe(run[done:], addr+uint64(done)*stride, stride, size)
		addr += uint64(len(run)) * stride
		a.Produced += uint32(len(run))
		n -= len(run)
	}
}

// describe fills in the descriptors that the vector code has left.
//
//go:noinline
func describe(ring []Descriptor, addr, stride uint64, size uint32) {
	for i := range ring {
		d := &ring[i]
		d.Addr = addr
		d.Len = size
		d.Options = 0
		addr += stride
	}
}

// commitSplit describes frames that are longer than a chunk.
func (a *Arena) commitSplit(n int) {
	for frame := range n {
		for at := 0; at < a.size; at += a.chunk {
			d := Descriptor{Addr: uint64(a.start + frame*a.stride + at), Len: uint32(min(a.chunk, a.size-at))}
			if at+a.chunk < a.size {
				d.Options = Continued
			}
			a.ring[a.Produced&uint32(len(a.ring)-1)] = d
			a.Produced++
		}
	}
}
