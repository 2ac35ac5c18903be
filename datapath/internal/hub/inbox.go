package hub

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocegen/rocegen/internal/simd"
)

// The most that an inbox holds. Frames past either limit are dropped and counted.
const (
	inboxBytes  = 16 << 20
	inboxFrames = 1 << 17
)

// copies holds copies of frames, laid end to end.
type copies struct {
	bytes []byte
	runs  []run
	count int // of the frames that have not been handed out

	// Where handing out has come to.
	at, run int
}

// run is some frames of one length.
type run struct{ size, count int }

// add copies frames of one length.
func (c *copies) add(frames [][]byte) {
	size := len(frames[0])
	at := len(c.bytes)
	c.bytes = slices.Grow(c.bytes, size*len(frames))[:at+size*len(frames)]
	simd.PrefetchForWriting(c.bytes[at:])
	simd.Gather(c.bytes[at:], frames, size)
	c.runs = append(c.runs, run{size, len(frames)})
	c.count += len(frames)
}

func (c *copies) reset() { *c = copies{bytes: c.bytes[:0], runs: c.runs[:0]} }

// handOut appends the next n frames, which are valid until the next reset.
func (c *copies) handOut(frames [][]byte, n int) [][]byte {
	c.count -= n
	start := c.at
	for n > 0 {
		r := &c.runs[c.run]
		some := min(n, r.count)
		rest := c.bytes[c.at:]
		frames = slices.Grow(frames, some)[:len(frames)+some]
		for i, out := 0, frames[len(frames)-some:]; i < len(out); i++ {
			out[i] = rest[:r.size:r.size]
			rest = rest[r.size:]
		}
		c.at += some * r.size
		r.count -= some
		n -= some
		if r.count == 0 {
			c.run++
		}
	}
	simd.PrefetchForReading(c.bytes[start:min(c.at, start+32<<10)])
	return frames
}

// inbox collects a port's frames from other queues. The port swaps all of them for
// empty memory, so the lock is taken once a batch on either side.
type inbox struct {
	mutex     sync.Mutex
	waiting   copies
	dropped   atomic.Uint64
	_         [64]byte    // the port reads this at every poll
	filled    atomic.Bool // lets the port skip the lock
	_         [64]byte    // every sender reads what follows
	congested atomic.Bool
	_         [64]byte
}

// add copies frames of one length in. The caller holds the mutex.
func (in *inbox) add(frames [][]byte) {
	room := inboxFrames - in.waiting.count
	if left := inboxBytes - len(in.waiting.bytes); left < len(frames)*len(frames[0]) {
		room = min(room, left/len(frames[0]))
	}
	if room < len(frames) {
		in.dropped.Add(uint64(len(frames) - room))
		frames = frames[:room]
	}
	if len(frames) > 0 {
		in.waiting.add(frames)
	}
	if in.waiting.count > inboxFrames/8 || len(in.waiting.bytes) > inboxBytes/8 {
		in.congested.Store(true)
	}
}

// Congested reports whether a port has so many frames waiting that senders should pause. The rest
// of its inbox is for the frames that are on their way.
func (h *Hub) Congested() bool {
	return slices.ContainsFunc(h.ports, func(p *port) bool { return p.inbox.congested.Load() })
}

// take moves the waiting frames into c, whose old memory the inbox fills next.
func (in *inbox) take(c *copies) {
	c.reset()
	in.mutex.Lock()
	defer in.mutex.Unlock()
	*c, in.waiting = in.waiting, *c
	in.filled.Store(false)
	if in.congested.Load() {
		in.congested.Store(false)
	}
}
