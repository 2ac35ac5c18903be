package rc

import "github.com/rocegen/rocegen/internal/clock"

// tofino does what DTA's switch does: after a loss it gives the PSNs of the lost
// frames to new ones. Unlike the switch, it counts what was lost, and probes
// when the responder says nothing.
type tofino struct{ forgetful }

func (tofino) window(r *Requester) int {
	if r.window.fixed {
		return r.window.size
	}
	return unbounded
}

func (tofino) sent(r *Requester, now clock.Time, b *Burst) int {
	if r.acked == r.high || r.acked == r.next && r.retries == 0 {
		r.progressAt = now
	}
	return b.Frames
}

func (tofino) executed(r *Requester, now clock.Time, to uint64) {
	if to == r.acked {
		return
	}
	r.progress(now, to, to-r.acked)
	r.countLost()
	switch {
	case r.probe.purpose != settling:
	case r.next > to:
		r.probe.due = true
	default:
		r.endProbe(r.probe.doubt)
	}
}

func (tofino) wentBack(r *Requester) {
	r.endProbe(true)
	r.timeoutAt = clock.Never
	r.countLost()
}

func (tofino) timedOut(r *Requester) { r.startProbe(settling) }

func (tofino) settle(r *Requester, now clock.Time) bool {
	inFlight := r.next > r.acked
	if r.queue.count > 0 || r.probe.purpose != noProbe || !inFlight && !r.probe.doubt {
		return false
	}
	r.startProbe(settling)
	if !inFlight {
		// An old ACK that is still on its way would pass for the answer, so the last
		// probe waits for the timer.
		r.probe.due = false
		r.progressAt = now
		r.timeoutAt = now.Add(r.timer.timeout(0))
	}
	return true
}

// countLost derives the losses. The responder's PSN moves by one for each frame
// that it executes, whichever frame that was, so the count stays true when NAKs
// are lost or frames overtake each other.
func (r *Requester) countLost() {
	r.Lost = r.Counters.Sent - min(r.Counters.Sent, r.Acked+r.next-r.acked)
}

// handleStandstill takes an ACK that brings no progress. As the answer to a probe,
// it shows that the frames sent before the probe will not be executed.
func (r *Requester) handleStandstill(now clock.Time) {
	if r.probe.purpose != settling || r.probe.sent == 0 || r.probe.due || now < r.probe.answerFrom {
		return
	}
	lost := r.next > r.acked
	if lost {
		r.Gaps++
		r.timer.lossy = true
	}
	r.goBack()
	r.probe.doubt = lost
	r.retries = 0
}
