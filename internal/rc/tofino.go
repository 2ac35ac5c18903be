package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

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
	// Each sweep may have taken the PSN of a data frame, which cannot be told from
	// one that was executed.
	doubtful := min(r.sweeps, to-r.acked)
	r.sweeps -= doubtful
	r.doubtful += doubtful
	data := to - r.acked - doubtful
	if r.probe.filling {
		data = 0
	}
	r.progress(now, to, data)
	r.probe.sweep = min(r.probe.sweep, int(r.next-to))
	r.countLost()
	switch {
	case r.probe.purpose != settling:
	case r.next > to:
		r.probe.due = true
	case r.echoes && r.probe.closing:
		// The closing probe has the PSN that is expected now, so it has to be seen through.
		r.probe.due = true
	default:
		r.endProbe(r.probe.doubt)
	}
}

func (tofino) wentBack(r *Requester) {
	r.wentBackTo = r.acked + 1
	r.endProbe(true)
	r.timeoutAt = clock.Never
	r.countLost()
}

func (tofino) timedOut(r *Requester) { r.startProbe(settling) }

func (tofino) settle(r *Requester, now clock.Time) bool {
	inFlight := r.next > r.acked
	if r.queue.count > 0 || r.probe.purpose != noProbe || !inFlight && (!r.probe.doubt || r.echoes) {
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
	r.Lost = r.Counters.Sent - min(r.Counters.Sent, r.Acked+r.doubtful+r.next-r.acked)
}

// echoProbe returns the PSN of the next probe for a responder that echoes. Such a one
// cannot be asked where it is. So the frames in flight are closed with a probe that has
// the next PSN: its ACK covers them all, and a gap gives a NAK. If that NAK was spent
// and lost, nothing comes. A sweep then goes down through the PSNs in flight, and so
// hits the expected one, after which the closing probe gets its answer.
func (r *Requester) echoProbe() roce.PSN {
	switch {
	case r.probe.filling:
		return r.PSN().Add(-r.probe.sweep)
	case r.probe.sweep > 0:
		return r.psn(r.acked + uint64(r.probe.sweep) - 1)
	}
	return r.PSN()
}

// repeatProbe has an open probe sent again, now and then behind a sweep. The first sweeps
// are short: the expected PSN is mostly the lowest, and a responder that drops what
// comes too fast would never see the end of a long one.
func (r *Requester) repeatProbe() {
	const sweepEvery, growthBits, mostBits = 2, 6, 24
	r.probe.due = true
	if !r.probe.closing || r.probe.sweep > 0 || r.retries%sweepEvery != 0 || r.next == r.acked {
		return
	}
	r.probe.sweep = int(r.next - r.acked)
	if !r.probe.filling {
		r.probe.sweep = min(r.probe.sweep, 1<<min(mostBits, growthBits*r.probe.rounds))
		r.probe.rounds++
		r.sweeps++
	}
}

// fillGap takes a NAK of a PSN that a sweep has had. The frames from its PSN on are
// lost. But the sweep may yet use their PSNs up, and a new frame with one of those would
// be acknowledged and not executed. So probes use them all up, in rising order.
func (r *Requester) fillGap(now clock.Time, at uint64) {
	r.advance(now, at)
	if !r.probe.filling {
		r.Gaps++
		r.timer.lossy = true
	}
	r.sweeps = 0
	r.next = r.probe.sweptTo
	r.countLost()
	r.probe.filling = true
	r.probe.sweep = int(r.next - r.acked)
	r.probe.due = true
}

// handleClosed takes the ACK of a closing probe, which has used up a PSN.
func (r *Requester) handleClosed(now clock.Time) {
	r.advance(now, r.next)
	r.base = r.base.Add(1)
	r.endProbe(false)
	r.timeoutAt = clock.Never
	r.retries = 0
}

// handleStandstill takes an ACK that brings no progress. As the answer to a probe,
// it shows that the frames sent before the probe will not be executed.
func (r *Requester) handleStandstill(now clock.Time, psn roce.PSN) {
	switch {
	case r.probe.purpose != settling || r.echoes:
		return
	case r.isEcho(psn):
		r.echoes = true
		r.probe.due = true
		// What was taken for the answer to an earlier probe was then an old ACK.
		r.next = max(r.next, r.presumedLostTo)
		return
	// Only a probe's own answer counts: not an older ACK that was overtaken.
	case r.probe.sent == 0 || r.probe.due || now < r.probe.answerFrom || !r.isLatest(psn):
		return
	}
	lost := r.next > r.acked
	if lost {
		r.Gaps++
		r.presumedLostTo = max(r.presumedLostTo, r.next)
		r.timer.lossy = true
	}
	r.goBack()
	r.probe.doubt = lost
	r.retries = 0
}

// isLatest reports whether a responder that has executed nothing new would answer a
// probe with that PSN. READs and probes leave Soft-RoCE's latest PSN some way behind,
// but an echo is further still.
func (r *Requester) isLatest(psn roce.PSN) bool {
	return psn == nothingExecuted || r.psn(r.acked).Sub(psn) < farBehind
}
