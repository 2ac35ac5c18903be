package hub

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/rocegen/rocegen/internal/simd"
)

// The most that an inbox holds. Frames past either limit are dropped and counted.
const (
	inboxBytes  = 16 << 20
	inboxFrames = 1 << 17
)

// heldFrames is frames in order. They are copies, laid end to end, but for those that a sender has lent.
type heldFrames struct {
	bytes   []byte
	lengths []int32 // or isLent
	count   int     // of the frames that have not been handed out
	at      int     // where the first copy among those starts

	lent     [][]byte
	nextLent int
	lentLen  int // of them all
	blocks   []*Block
}

const isLent = -1

func (c *heldFrames) add(frames [][]byte) {
	c.bytes, c.lengths = simd.Gather(c.bytes, c.lengths, frames)
	c.count += len(frames)
}

func (c *heldFrames) borrow(frames [][]byte, block *Block) {
	if !slices.Contains(c.blocks, block) {
		block.holders.Add(1)
		c.blocks = append(c.blocks, block)
	}
	for _, frame := range frames {
		c.lengths = append(c.lengths, isLent)
		c.lentLen += len(frame)
	}
	c.lent = append(c.lent, frames...)
	c.count += len(frames)
}

func (c *heldFrames) returnBlocks() {
	for _, block := range c.blocks {
		block.holders.Add(-1)
	}
	c.blocks = c.blocks[:0]
}

// reset goes on behind the old frames for a while. Lines that the reader's core still has in its own cache
// cost the writer much more than those that have left it.
func (c *heldFrames) reset() {
	const readersCache = 1 << 20
	if len(c.bytes) >= readersCache {
		c.bytes = c.bytes[:0]
	}
	c.returnBlocks()
	*c = heldFrames{bytes: c.bytes, lengths: c.lengths[:0], at: len(c.bytes), lent: c.lent[:0], blocks: c.blocks}
}

// size returns the length of the frames, until some are handed out.
func (c *heldFrames) size() int { return len(c.bytes) - c.at + c.lentLen }

// handOut appends the next n frames, which are valid until the next reset.
func (c *heldFrames) handOut(frames [][]byte, n int) [][]byte {
	const fitsCache = 32 << 10
	lengths := c.lengths[len(c.lengths)-c.count:][:n]
	c.count -= n
	frames = slices.Grow(frames, n)[:len(frames)+n]
	out, start, size := frames[len(frames)-n:][:n], unsafe.Pointer(unsafe.SliceData(c.bytes[c.at:])), 0
	for i, length := range lengths { // the lengths are those of the bytes
		if length == isLent {
			out[i] = c.lent[c.nextLent]
			c.nextLent++
			continue
		}
		out[i] = unsafe.Slice((*byte)(unsafe.Add(start, size)), length)
		size += int(length)
	}
	simd.PrefetchForReading(c.bytes[c.at:][:min(size, fitsCache)])
	c.at += size
	return frames
}

// inbox collects a port's frames from other queues. The port swaps all of them for
// empty memory, so the lock is taken once a batch on either side.
type inbox struct {
	mutex     sync.Mutex
	waiting   heldFrames
	dropped   atomic.Uint64
	_         [64]byte    // the port reads this at every poll
	filled    atomic.Bool // lets the port skip the lock
	_         [64]byte    // every sender reads what follows
	congested atomic.Bool
	_         [64]byte
}

// add borrows frames that lie in a block, and with nil copies them. The caller holds the mutex.
func (in *inbox) add(frames [][]byte, block *Block) {
	room := min(len(frames), inboxFrames-in.waiting.count)
	if left := inboxBytes - in.waiting.size(); left < room*LargestFrame {
		for i, frame := range frames[:room] {
			if left -= len(frame); left < 0 {
				room = i
				break
			}
		}
	}
	if room < len(frames) {
		in.dropped.Add(uint64(len(frames) - room))
	}
	if block == nil {
		in.waiting.add(frames[:room])
	} else if room > 0 {
		in.waiting.borrow(frames[:room], block)
	}
	if in.waiting.count > inboxFrames/8 || in.waiting.size() > inboxBytes/8 {
		in.congested.Store(true)
	}
}

// Congested reports whether a port has so many frames waiting that senders should pause. The rest
// of its inbox is for the frames that are on their way.
func (h *Hub) Congested() bool {
	return slices.ContainsFunc(h.ports, func(p *port) bool { return p.inbox.congested.Load() })
}

// take moves the waiting frames into c, whose old memory the inbox fills next.
func (in *inbox) take(c *heldFrames) {
	c.reset()
	in.mutex.Lock()
	defer in.mutex.Unlock()
	*c, in.waiting = in.waiting, *c
	in.filled.Store(false)
	if in.congested.Load() {
		in.congested.Store(false)
	}
}
