package hub

import (
	"sync"
	"sync/atomic"
)

// The most that an inbox holds. Frames past either limit are dropped and counted.
const (
	inboxBytes  = 8 << 20
	inboxFrames = 1 << 16
)

// copies holds copies of frames, laid end to end.
type copies struct {
	bytes []byte
	ends  []int
}

func (c *copies) add(frame []byte) {
	c.bytes = append(c.bytes, frame...)
	c.ends = append(c.ends, len(c.bytes))
}

func (c *copies) reset() {
	c.bytes = c.bytes[:0]
	c.ends = c.ends[:0]
}

// appendTo appends the frames, which are valid until the next reset.
func (c *copies) appendTo(frames [][]byte) [][]byte {
	start := 0
	for _, end := range c.ends {
		frames = append(frames, c.bytes[start:end:end])
		start = end
	}
	return frames
}

// inbox collects a port's frames from other queues. The port swaps all of them for
// empty memory, so the lock is taken once a batch on either side.
type inbox struct {
	mutex   sync.Mutex
	waiting copies
	filled  atomic.Bool // lets the port skip the lock
	dropped atomic.Uint64
}

// add copies a frame in. The caller holds the mutex.
func (in *inbox) add(frame []byte) {
	if len(in.waiting.bytes)+len(frame) > inboxBytes || len(in.waiting.ends) == inboxFrames {
		in.dropped.Add(1)
		return
	}
	in.waiting.add(frame)
}

// take moves the waiting frames into c, whose old memory the inbox fills next.
func (in *inbox) take(c *copies) {
	c.reset()
	in.mutex.Lock()
	defer in.mutex.Unlock()
	*c, in.waiting = in.waiting, *c
	in.filled.Store(false)
}
