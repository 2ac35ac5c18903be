package rc

import (
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// A probe is a WRITE of no bytes, so it writes nothing. One whose PSN is ahead is
// answered with a NAK of the expected PSN, but only once until the responder gets
// that PSN. One that is behind is acknowledged as a duplicate: by most responders
// with their latest PSN, and by some with the probe's own, which tells nothing. A
// probe is sent far behind, so that its answer also tells the two kinds apart. No
// data is sent while a probe is open.
//
// Soft-RoCE's "latest" leaves out READs, and is 0xffffff on a queue pair that has
// executed nothing. So the ACK is no more than a lower bound; the NAK is exact.
type probe struct {
	purpose purpose
	due     bool
	sent    int      // for this purpose
	hint    roce.PSN // locating: one past the PSN of the last ACK
	doubt   bool     // frames counted as lost may yet have arrived late
	// answerFrom is the earliest that an ACK can answer this purpose's probes, and
	// not one of an earlier purpose.
	answerFrom clock.Time
	behind     roce.PSN // of the last probe that was far behind
	// The next fields serve a responder that acknowledges a duplicate with its own PSN.
	closing bool       // a closing probe has been sent
	sweep   int        // frames of a sweep that are yet to be sent
	rounds  int        // of sweeping
	sweptTo uint64     // one past the highest PSN that a sweep has had
	filling bool       // no frame in flight can be executed any more
	lastAt  clock.Time // when a probe of any purpose was last sent
}

type purpose uint8

const (
	noProbe  purpose = iota
	settling         // Tofino: which of the frames in flight were executed?
	checking         // is the responder past our PSN?
	sounding         // how does the responder answer a duplicate?
	locating         // which PSN does the responder expect?
	spending         // use up a PSN that an earlier probe may yet hit
)

// farBehind is how far a probe is behind the first PSN that is not acknowledged.
const farBehind = 1 << 20

// nothingExecuted is Soft-RoCE's latest PSN before its first frame.
const nothingExecuted roce.PSN = roce.Mask24

func (r *Requester) startProbe(p purpose) {
	if r.probe.purpose != p {
		r.probe.sent = 0
	}
	r.probe.purpose = p
	r.probe.due = true
}

func (r *Requester) endProbe(doubt bool) {
	r.probe = probe{doubt: doubt, lastAt: r.probe.lastAt, behind: r.probe.behind}
}

// Settle asks the requester to learn the fate of every frame now, rather than
// when its timer runs out. Call it when there is nothing more to send. It reports
// whether that started a probe.
func (r *Requester) Settle(now clock.Time) bool { return r.policy.settle(r, now) }

// Locate asks an idle requester to go on from whichever PSN the responder
// expects; it is idle again when it knows. Unless anywhere, it only catches up
// with a responder that admits to being ahead, which provokes no NAK unless the
// responder is one that echoes.
func (r *Requester) Locate(now clock.Time, anywhere bool) {
	r.aimed = nil
	r.probe = probe{purpose: checking, due: true, hint: r.PSN()}
	if anywhere {
		r.probe.purpose = locating
	}
	r.progressAt = now
	r.retries = 0
}

// Spend uses up the next PSN of an idle requester with a probe. A responder that has sent
// its one NAK can then send another.
func (r *Requester) Spend(now clock.Time) {
	r.aimed = append(r.aimed, r.PSN())
	r.progressAt = now
	r.startProbe(spending)
}

// Aimed returns how many probes Locate has aimed at the PSN that the responder
// expects. Each that hit has used that PSN up.
func (r *Requester) Aimed() int { return len(r.aimed) }

// Echoes reports whether the responder was found to acknowledge a duplicate with
// its own PSN.
func (r *Requester) Echoes() bool { return r.echoes }

// StopLocating gives up on Locate and keeps the present PSN.
func (r *Requester) StopLocating() {
	r.endProbe(false)
	r.slowness.probedAt = 0
	r.timeoutAt = clock.Never
	r.retries = 0
}

func (r *Requester) probeBurst() *Burst {
	psn := r.psn(r.acked).Add(-farBehind)
	switch {
	case r.probe.purpose == locating:
		// Of two opposite PSNs one is ahead. If that brings no NAK the responder has
		// spent its one, so later rounds first try to hit the PSN that it expects.
		const quarter = 1 << 22
		last := r.psn(r.acked).Add(-1)
		psn = [...]roce.PSN{last.Add(quarter), last.Add(3 * quarter), r.probe.hint, r.PSN()}[r.locatingStep()]
	case r.probe.purpose == spending:
		psn = r.PSN()
	case r.probe.purpose == settling && r.echoes:
		psn = r.echoProbe()
	}
	r.burst = Burst{Frames: 1, probe: true}
	p := &r.burst.Packet
	p.Opcode = roce.WriteOnly
	switch {
	case r.repeatsLast():
		*p, psn = r.stranger.last, r.PSN().Add(-1)
	case r.stranger != nil && r.probe.purpose == settling && r.echoes:
		*p = r.stranger.harmless
	}
	p.AckReq, p.PSN = r.probe.sweep == 0, psn
	return &r.burst
}

// locatingStep is 0 or 1 for the two opposite probes, and 2 or 3 for those that are aimed.
func (r *Requester) locatingStep() int {
	if !r.MayAim() {
		return r.probe.sent % 2
	}
	return r.probe.sent % 4
}

// ping sends a probe that is far behind, to tell a silent responder from a path that drops
// large frames. Soft-RoCE's answer before its first frame must not pass for an ACK.
func (r *Requester) ping() {
	ahead := nothingExecuted.Sub(r.psn(r.acked))
	r.probe.due = ahead < 0 || uint64(ahead) >= r.high-r.acked
}

// AnswersProbes reports whether a responder that acknowledges no data has answered a probe since.
func (r *Requester) AnswersProbes() bool {
	return r.probe.lastAt > r.progressAt && r.answeredAt >= r.probe.lastAt
}

// admitsNothing reports whether an ACK may be Soft-RoCE's answer to a probe before its first frame.
func (r *Requester) admitsNothing(psn roce.PSN) bool {
	asked := r.probe.purpose == settling || r.probe.lastAt > r.progressAt
	return asked && !r.echoes && r.acked == 0 && psn == nothingExecuted
}

// isEcho reports whether an ACK has the PSN of a probe that was far behind.
func (r *Requester) isEcho(psn roce.PSN) bool {
	return r.probe.lastAt != 0 && psn == r.probe.behind && psn != nothingExecuted
}

func (r *Requester) probeSent(now clock.Time) {
	if r.probe.sweep > 0 {
		r.probe.sweptTo = max(r.probe.sweptTo, r.acked+uint64(r.probe.sweep))
		r.probe.sweep--
		return
	}
	r.probe.closing = r.probe.purpose == settling && r.echoes
	if r.repeatsLast() {
		r.probe.closing, r.stranger.doubtTo = false, r.high
	}
	if psn := r.burst.Packet.PSN; psn == r.psn(r.acked).Add(-farBehind) {
		r.probe.behind = psn
	}
	switch psn := r.burst.Packet.PSN; {
	case r.probe.purpose == locating && r.locatingStep() >= 2:
		r.aimed = append(r.aimed, psn)
	case r.probe.purpose >= checking && r.probe.purpose != spending && !slices.Contains(r.astray, psn):
		const remembered = 8
		r.astray = append(r.astray[max(0, len(r.astray)-remembered):], psn)
	}
	if r.probe.purpose >= checking && r.slowness.probedAt == 0 {
		r.slowness.probedAt = now
	}
	if r.probe.sent == 0 && r.probe.lastAt != 0 {
		r.probe.answerFrom = r.probe.lastAt.Add(r.timer.longest())
	}
	r.probe.lastAt = now
	r.probe.sent++
	roundEnded := r.probe.sent%4 == 2 || !r.MayAim() && r.probe.sent%2 == 0
	r.probe.due = r.probe.purpose == locating && !roundEnded
	if r.timeoutAt == clock.Never {
		r.timeoutAt = now.Add(r.timer.timeout(r.retries))
	}
}

func (r *Requester) handleLocation(psn roce.PSN, syndrome roce.Syndrome) {
	moved := psn.Sub(r.PSN())
	switch {
	case !syndrome.IsACK() && syndrome != roce.NAKSequence:
		r.err = &NAKError{syndrome, psn}
		return
	case r.probe.purpose == spending:
		if !syndrome.IsACK() || moved < 0 || !slices.Contains(r.aimed, psn) {
			return
		}
		moved++
	case r.probe.purpose == sounding && syndrome == roce.NAKSequence: // the probe was ahead
		r.base = r.base.Add(moved)
		r.probe.due = moved != 0
		return
	case r.probe.purpose == sounding:
		moved = 0
	case syndrome == roce.NAKSequence:
	case r.probe.purpose == checking && r.isEcho(psn):
		r.echoes = true
		r.startProbe(locating)
		return
	case r.probe.purpose == locating:
		r.probe.hint = psn.Add(1)
		return
	case psn == nothingExecuted && moved >= 0: // it may also be a true PSN, which only a NAK can tell
		r.startProbe(locating)
		return
	default:
		moved = max(0, moved+1)
	}
	r.base = r.base.Add(moved)
	r.StopLocating()
	// A probe with this PSN may be on its way, and would make the first data frame a
	// duplicate: acknowledged, and not executed.
	if slices.Contains(r.aimed, r.PSN()) {
		r.startProbe(spending)
	}
}
