package rc

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
)

// A device in a simulator takes the longer over a frame the longer that is, and takes them
// one by one. So the answer to a probe, which is the shortest frame, tells how long one to data may take.
const (
	// slowFrom is a round trip that no NIC at the end of a cable has.
	slowFrom = 5 * time.Millisecond
	probeLen = 64
	// A responder that acknowledges so many frames in a second needs no AckReq on each.
	briskFrames = 256
)

// slowness follows a responder with no handshake, which is taken to be slow until it shows otherwise.
type slowness struct {
	probedAt  clock.Time    // when the first unanswered probe was sent
	roundTrip time.Duration // the shortest of a probe
	slow      bool
	// since and from are the start of the present second, and what was acknowledged by then.
	since clock.Time
	from  uint64
}

// timeProbe takes the answer to a probe of a responder with no handshake.
func (r *Requester) timeProbe(now clock.Time) {
	s := &r.slowness
	took := max(1, now.Sub(s.probedAt))
	if s.probedAt == 0 || r.timer.measured() || s.roundTrip != 0 && took > s.roundTrip {
		s.probedAt = 0
		return
	}
	*s = slowness{roundTrip: took, slow: true, since: now, from: r.acked}
	r.timer.slowFloor = 0
	r.window.startSmall()
	if took >= slowFrom {
		r.timer.slowFloor = min(2*took*time.Duration(1+r.mtu/probeLen), r.patience/3)
	}
}

// paceSlow is told of progress while each frame asks for an ACK.
func (r *Requester) paceSlow(now clock.Time) {
	s := &r.slowness
	switch {
	case now.Sub(s.since) > time.Second:
		s.since, s.from = now, r.acked
	case r.acked-s.from >= briskFrames:
		s.slow = false
	}
}

// readWindow is how many READs may be in flight. After a loss each of them is asked for again, and
// a responder may still send all that it was asked for before. So few are risked on a path that loses frames.
type readWindow struct {
	size, completed int
	lossy           bool
}

func (w *readWindow) complete(most int) {
	if w.completed++; !w.lossy || w.completed >= w.size {
		w.size, w.completed = min(w.size+1, most), 0
	}
}

func (w *readWindow) shrink() { *w = readWindow{size: max(1, w.size/2), lossy: true} }
