package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// A probe is a WRITE of no bytes with a PSN that the responder has already
// passed. The responder writes nothing and acknowledges its latest PSN, so a
// probe asks "where are you?" and uses up no PSN. No data is sent meanwhile.
type probe struct {
	purpose  purpose
	due      bool
	sent     int  // since the last answer
	answered bool // locating: base holds an answer that wants confirming
	far      bool // locating: the responder may be anywhere
	doubt    bool // frames counted as lost may yet have arrived late
}

type purpose uint8

const (
	noProbe  purpose = iota
	settling         // Tofino: which of the frames in flight were executed?
	locating         // which PSN does the responder expect?
)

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
// expects; it is idle again when it knows. With anywhere, every other probe goes
// to the far side of the PSN space, so that one of any two is behind.
func (r *Requester) Locate(now clock.Time, anywhere bool) {
	r.probe = probe{purpose: locating, due: true, far: anywhere}
	r.progressAt, r.retries = now, 0
}

// StopLocating gives up on Locate and keeps the present PSN.
func (r *Requester) StopLocating() {
	r.probe, r.timeoutAt, r.retries = probe{}, clock.Never, 0
}

func (r *Requester) probeBurst() *Burst {
	psn := r.psn(r.acked).Add(-1)
	if r.probe.answered {
		psn = psn.Add(-1) // a responder that merely echoes the PSN gives itself away
	} else if r.probe.far && r.probe.sent%2 == 1 {
		psn = psn.Add(1 << 23)
	}
	r.burst = Burst{Frames: 1, probe: true, Packet: roce.Packet{BTH: roce.BTH{Opcode: roce.WriteOnly, AckReq: true, PSN: psn}}}
	return &r.burst
}

func (r *Requester) probeSent(now clock.Time) {
	r.probe.due = false
	r.probe.sent++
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

func (r *Requester) handleLocation(now clock.Time, psn roce.PSN, syndrome roce.Syndrome) {
	switch {
	case syndrome.IsACK():
		psn = psn.Add(1)
	case syndrome != roce.NAKSequence:
		r.err = &NAKError{syndrome, psn}
		return
	}
	moved := psn.Sub(r.psn(r.acked))
	if moved == 0 && r.probe.answered {
		r.StopLocating()
		return
	}
	if now-r.progressAt >= r.patience {
		r.err = ErrNoAnswer
	}
	r.base, r.probe.answered, r.probe.due = r.base.Add(moved), true, true
}
