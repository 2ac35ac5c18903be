package rc

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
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
	// The sharers' frames meet in one receive ring, so they divide these.
	const floor, initial, ceiling = 32, 512, MaxWindow
	share := func(frames, least int) int { return max(least, frames/max(1, sharers)) }
	return window{size: share(initial, 4), floor: share(floor, 4), ceiling: share(ceiling, 64), doubling: true}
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
		w.size, w.doubling = max(w.floor, w.size/2), false
	}
}

// roundTrip times one frame at a time, never a resent one, as TCP does.
type roundTrip struct {
	smoothed, deviation, least time.Duration
	end                        uint64 // one past the frame being timed, or 0
	sentAt                     clock.Time
	lossy                      bool // the responder has reported a gap
}

func (t *roundTrip) start(now clock.Time, end uint64) {
	if t.end == 0 {
		t.end, t.sentAt = end, now
	}
}

func (t *roundTrip) cancel() { t.end = 0 }

func (t *roundTrip) acknowledged(now clock.Time, upTo uint64) (sample time.Duration, ok bool) {
	if t.end == 0 || upTo < t.end {
		return 0, false
	}
	sample, t.end = max(1, now-t.sentAt), 0
	if t.least == 0 {
		t.smoothed, t.deviation, t.least = sample, sample/2, sample
	}
	t.deviation += ((sample - t.smoothed).Abs() - t.deviation) / 4
	t.smoothed += (sample - t.smoothed) / 8
	t.least = min(t.least, sample)
	return sample, true
}

// timeout returns how long to wait for an ACK after the given number of
// time-outs in a row. On a path that has lost nothing, a late ACK more likely
// means a busy peer, so the floor is high there.
func (t *roundTrip) timeout(retries int) time.Duration {
	const cleanFloor, lossyFloor, longest = 100 * time.Millisecond, 2 * time.Millisecond, time.Second
	floor := cleanFloor
	if t.lossy && t.least > 0 {
		floor = lossyFloor
	}
	return min(longest, max(floor, min(longest, 2*t.smoothed+4*t.deviation))<<min(retries, 10))
}
