package memory

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rocegen/rocegen/datapath"
	"github.com/rocegen/rocegen/datapath/internal/hub"
	"github.com/rocegen/rocegen/datapath/trace"
)

// queue implements hub.Queue. It shows its frames to every link before it discards them.
//
// A batch that starts with a long frame is built in a block, and lent to its receiver. Any other is
// built in scratch and copied, as is one that finds no room in a block. So no sender waits for a block.
type queue struct {
	network  *Network
	index    int
	lossless bool
	hub      **hub.Hub // its own, once that is made
	hubs     []*hub.Hub

	frames       [][]byte // the batch
	room         []byte   // where it goes on
	inBlock      bool     // all of it lies in the current block
	size, stride int      // of the last Reserve

	scratch []byte
	blocks  [8]hub.Block
	current int
	unlent  []byte // the end of the current block

	sendOnly // all frames come through the inbox
}

const (
	scratchLen, blockLen = 4 << 20, 1 << 20
	// leastRoom holds the largest batch of an endpoint.
	leastRoom = 544 << 10
	// Frames shorter than leastLent take fewer cache lines as copies, which lie end to end.
	leastLent = 512
)

func (q *queue) Reserve(n, size int) datapath.Slots {
	const lineLen, leastStride = 64, 128
	q.size, q.stride = size, max(leastStride, (size+datapath.Slack+lineLen-1)&^(lineLen-1))
	n = min(n, hub.TxRing-len(q.frames))
	first := len(q.frames) == 0
	if first {
		q.inBlock = size >= leastLent && q.findBlock()
		q.room = q.unlent
	}
	if first && !q.inBlock || q.inBlock && n*q.stride > len(q.room) {
		if q.scratch == nil {
			q.scratch = make([]byte, scratchLen)
		}
		q.room, q.inBlock = q.scratch, false
	}
	if n*q.stride > len(q.room) {
		n = len(q.room) / q.stride
	}
	if n <= 0 {
		return datapath.Slots{}
	}
	return datapath.Slots{Mem: q.room[:n*q.stride], Stride: q.stride}
}

// findBlock reports whether there is one with room. It takes them in turn, as lines that the receiver's
// core still has in its own cache cost much more to write than those that have left it.
func (q *queue) findBlock() bool {
	if q.blocks[0].Mem == nil {
		mem := make([]byte, len(q.blocks)*blockLen)
		_ = unix.Madvise(mem, unix.MADV_HUGEPAGE) // only a wish
		for i := range q.blocks {
			q.blocks[i].Mem = mem[i*blockLen:][:blockLen]
		}
	}
	for step := 1; step <= len(q.blocks) && len(q.unlent) < leastRoom; step++ {
		if next := (q.current + step) % len(q.blocks); q.blocks[next].Free() {
			q.current, q.unlent = next, q.blocks[next].Mem
		}
	}
	return len(q.unlent) >= leastRoom
}

func (q *queue) Commit(n int) {
	start, size, stride := unsafe.Pointer(unsafe.SliceData(q.room[:n*q.stride])), q.size, q.stride
	q.frames = slices.Grow(q.frames, n)[:len(q.frames)+n]
	for i, added := 0, q.frames[len(q.frames)-n:]; i < len(added); i++ {
		added[i] = unsafe.Slice((*byte)(unsafe.Add(start, i*stride)), size)
	}
	q.room = q.room[n*stride:]
}

func (q *queue) Flush() (pending int, err error) {
	if len(q.frames) == 0 {
		return 0, nil
	}
	q.network.mutex.RLock()
	defer q.network.mutex.RUnlock()
	hubs := q.network.hubs
	if q.lossless && slices.ContainsFunc(hubs, (*hub.Hub).Congested) {
		return len(q.frames), nil
	}
	if q.inBlock && hub.Lend(hubs, q.frames, q.index, &q.blocks[q.current]) {
		q.unlent = q.room
	} else {
		own := slices.Index(hubs, *q.hub) // the frames are least likely to be for that one, so it comes last
		q.hubs = append(append(q.hubs[:0], hubs[own+1:]...), hubs[:own+1]...)
		hub.DeliverAll(q.hubs, q.frames, q.index)
	}
	q.sent += uint64(len(q.frames))
	q.frames = q.frames[:0]
	return 0, nil
}

// Rings returns none, as no log wraps the queue.
func (q *queue) Rings() trace.Rings { return trace.Rings{} }
