package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// A probe is a WRITE of no bytes with a PSN that the responder does not expect,
// so it writes nothing and uses up no PSN. One that is behind is answered with an
// ACK of the latest PSN. One that is ahead is answered with a NAK of the expected
// PSN, but only once until the responder gets that PSN. No data is sent while a
// probe is open.
//
// Soft-RoCE's "latest" leaves out READs, and is 0xffffff on a queue pair that has
// executed nothing. So the ACK is no more than a lower bound; the NAK is exact.
type probe struct {
	purpose purpose
	due     bool
	sent    int      // for this purpose
	hint    roce.PSN // locating: one past the PSN of the last ACK
	doubt   bool     // frames counted as lost may yet have arrived late
}

type purpose uint8

const (
	noProbe  purpose = iota
	settling         // Tofino: which of the frames in flight were executed?
	checking         // is the responder past our PSN?
	locating         // which PSN does the responder expect?
)

// nothingExecuted is Soft-RoCE's latest PSN before its first frame.
const nothingExecuted roce.PSN = roce.Mask24

func (r *Requester) startProbe(p purpose) {
	if r.probe.purpose != p {
		r.probe.sent = 0
	}
	r.probe.purpose, r.probe.due = p, true
}

// Settle asks a Tofino requester to learn the fate of every frame now, rather
// than when its timer runs out. Call it when there is nothing more to send. It
// reports whether that started a probe.
func (r *Requester) Settle(now clock.Time) bool {
	if r.transport != Tofino || r.queue.count > 0 || r.probe.purpose != noProbe || r.next == r.acked && !r.probe.doubt {
		return false
	}
	r.startProbe(settling)
	if r.next == r.acked {
		// An old ACK that is still on its way would pass for the answer, so the last
		// probe waits for the timer.
		r.progressAt, r.timeoutAt, r.probe.due = now, now+r.timer.timeout(0), false
	}
	return true
}

// Locate asks an idle requester to go on from whichever PSN the responder
// expects; it is idle again when it knows. Unless anywhere, it only catches up
// with a responder that admits to being ahead, which provokes no NAK.
func (r *Requester) Locate(now clock.Time, anywhere bool) {
	r.probe = probe{purpose: checking, due: true, hint: r.PSN()}
	if r.progressAt, r.retries = now, 0; anywhere {
		r.probe.purpose = locating
	}
}

// Aimed returns how many probes Locate has aimed at the PSN that the responder
// expects. Each that hit has used that PSN up.
func (r *Requester) Aimed() int { return r.aimed }

// StopLocating gives up on Locate and keeps the present PSN.
func (r *Requester) StopLocating() {
	r.probe, r.timeoutAt, r.retries = probe{}, clock.Never, 0
}

func (r *Requester) probeBurst() *Burst {
	psn := r.psn(r.acked).Add(-1)
	if r.probe.purpose == locating {
		// Of two opposite PSNs one is ahead. If that brings no NAK the responder has
		// spent its one, so later rounds first try to hit the PSN that it expects.
		const quarter = 1 << 22
		psn = [...]roce.PSN{psn.Add(quarter), psn.Add(3 * quarter), r.probe.hint, r.PSN()}[r.probe.sent%4]
	}
	r.burst = Burst{Frames: 1, probe: true, Packet: roce.Packet{BTH: roce.BTH{Opcode: roce.WriteOnly, AckReq: true, PSN: psn}}}
	return &r.burst
}

func (r *Requester) probeSent(now clock.Time) {
	if r.probe.purpose == locating && r.probe.sent%4 >= 2 {
		r.aimed++
	}
	r.probe.sent++
	r.probe.due = r.probe.purpose == locating && r.probe.sent%4 != 2 // the end of a round
	if r.timeoutAt == clock.Never {
		r.timeoutAt = now + r.timer.timeout(r.retries)
	}
}

// handleStandstill takes an ACK that brings no progress. After a probe it shows
// that the frames sent before the probe will not be executed.
func (r *Requester) handleStandstill() {
	if r.probe.purpose != settling || r.probe.sent == 0 {
		return
	}
	lost := r.next > r.acked
	if lost {
		r.Gaps++
		r.timer.lossy = true
	}
	r.goBack()
	r.probe, r.timeoutAt, r.retries = probe{doubt: lost}, clock.Never, 0
	r.countLost()
}

func (r *Requester) handleLocation(psn roce.PSN, syndrome roce.Syndrome) {
	moved := psn.Sub(r.PSN())
	switch {
	case syndrome == roce.NAKSequence:
	case !syndrome.IsACK():
		r.err = &NAKError{syndrome, psn}
		return
	case r.probe.purpose == locating:
		r.probe.hint = psn.Add(1)
		return
	case psn == nothingExecuted:
		moved = 0
	default:
		moved = max(0, moved+1)
	}
	r.base = r.base.Add(moved)
	r.StopLocating()
}
