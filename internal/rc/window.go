package rc

import (
	"time"
)

// MaxWindow is the largest window, in frames.
const MaxWindow = 1 << 16

// window is the number of frames that may be in flight. Unless it is fixed, it
// grows while it is the limit and the round trip stays near the shortest seen,
// and shrinks when a queue builds up on the path or frames are lost.
type window struct {
	size, floor, ceiling int
	fixed                bool
	doubling             bool // until the first loss
}

func newWindow(fixed, sharers int) window {
	if fixed > 0 {
		return window{size: fixed, fixed: true}
	}
	// The sharers' frames meet in one receive ring, so they divide these. Many sharers take turns, and
	// few have frames in flight at once. So their ceiling stays high, and their Pool bounds the sum.
	const floor, initial, ceiling = 32, 512, MaxWindow
	share := func(frames, least int) int { return max(least, frames/max(1, sharers)) }
	return window{size: share(initial, 4), floor: share(floor, 1), ceiling: share(ceiling, initial), doubling: true}
}

func (w *window) adapt(sample, least time.Duration, inFlight int) {
	const slack = 2 * time.Millisecond // of scheduling, which says nothing about queues
	switch {
	case w.fixed:
	case sample > 4*least+4*slack:
		w.size = max(w.floor, w.size-w.size/8)
	case inFlight < w.size/2 || sample > 2*least+slack:
	case w.doubling:
		w.size = min(w.ceiling, 2*w.size)
	default:
		w.size = min(w.ceiling, w.size+1+w.size/8)
	}
}

func (w *window) shrink() {
	if !w.fixed {
		w.size = max(w.floor, w.size/2)
		w.doubling = false
	}
}

func (w *window) startSmall() {
	if !w.fixed {
		w.size = w.floor
	}
}
