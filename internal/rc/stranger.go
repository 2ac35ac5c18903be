package rc

import (
	"slices"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// stranger is what a requester has found out about a responder that made no handshake.
//
// One FPGA stack hangs on an empty WRITE with the PSN that it expects. It then executes
// nothing, and still acknowledges each resent frame as a duplicate, with that frame's own
// PSN. So such a probe goes only to a responder that answers duplicates otherwise, and the ACK
// of a resent frame counts only as far as the MSN has risen.
type stranger struct {
	tells bool // it acknowledges a duplicate with its latest PSN
	naked bool // it has told the PSN that it expects, which it does only once
	// unsure says that it has not confirmed our PSN, so that any frame may be a duplicate.
	unsure bool

	msn roce.MSN
	// credit is how far the MSN has risen beyond the messages that are acknowledged.
	credit int
	// uncounted says that its MSN does not count messages, as a frame that was sent once has shown.
	uncounted bool
	doubtTo   uint64 // the end of the frames that a time-out has had resent
	doubted   bool   // the last ACK was not believed

	// harmless takes the place of an empty WRITE, if its opcode is set. It repeats the last
	// WRITE, or adds 0 where the last atomic went.
	harmless roce.Packet
	// last is the last frame, while there has been neither.
	last    roce.Packet
	scratch []byte
}

// repeatsLast reports whether the frames in flight are settled by the last of them, sent again with its own
// PSN. That is for a run with nothing that may be executed twice, and so it has no sweep after a lost NAK.
func (r *Requester) repeatsLast() bool {
	return r.stranger != nil && r.probe.purpose == settling && r.echoes && r.stranger.harmless.Opcode == 0
}

// Sound asks an idle requester how its responder answers a duplicate, with a probe that is
// far behind. It is idle again when it knows.
func (r *Requester) Sound(now clock.Time) {
	r.probe = probe{purpose: sounding, due: true}
	r.progressAt = now
	r.retries = 0
}

// MayAim reports whether an empty WRITE may have the PSN that the responder expects.
func (r *Requester) MayAim() bool { return r.stranger == nil || r.stranger.tells && !r.echoes }

// Told reports whether a responder with no handshake has answered a probe with its one NAK.
func (r *Requester) Told() bool { return r.stranger != nil && r.stranger.naked }

// Doubt has a responder with no handshake get a single message, until its MSN shows that it
// was executed. That is for a PSN which no probe could confirm.
func (r *Requester) Doubt() { r.stranger.unsure = true }

// heardProbe notes what the answer to a probe shows. An ACK may instead be a late one for an earlier run. So
// a search believes only a PSN that comes twice in a row, and what came before the NAK is asked again.
func (r *Requester) heardProbe(p *roce.Packet) {
	s := r.stranger
	if p.AETH.Syndrome == roce.NAKSequence {
		s.naked, s.tells = true, false
	}
	if !p.AETH.Syndrome.IsACK() || slices.Contains(r.aimed, p.PSN) {
		return
	}
	s.msn, s.credit = p.AETH.MSN, 0
	switch {
	case p.PSN != nothingExecuted && slices.Contains(r.astray, p.PSN):
		r.echoes = true
	case !r.echoes:
		s.tells = r.probe.purpose != locating || p.PSN.Add(1) == r.probe.hint
	}
}

// believes reports whether an ACK of the frames before to may count.
func (r *Requester) believes(to uint64, msn roce.MSN) bool {
	s := r.stranger
	if rise := roce.PSN(msn).Sub(roce.PSN(s.msn)); rise > 0 {
		s.credit += rise
		s.msn = msn
	}
	messages := r.messagesBefore(to)
	s.doubted = false
	switch resent := r.acked < s.doubtTo || r.probe.closing; {
	case s.credit >= messages:
		s.unsure = s.unsure && messages == 0
	case s.unsure:
		r.err = ErrNoProgress
		return false
	case resent && !s.uncounted:
		s.doubted = true
		return false
	default:
		s.uncounted = true
	}
	s.credit = max(0, min(s.credit-messages, int(max(to, r.high)-to)+1))
	return true
}

// messagesBefore counts those that end between the acknowledged PSN and to.
func (r *Requester) messagesBefore(to uint64) (n int) {
	if !r.transport.Resends() { // each has one frame
		return int(to - r.acked)
	}
	for i := 0; i < r.queue.count && r.queue.at(i).first < to; i++ {
		switch w := r.queue.at(i); {
		case w.isRun():
			n += int(min(w.end, to) - max(w.first, r.acked))
		case w.end <= to && !w.fetches():
			n++
		}
	}
	return n
}

// remember makes a harmless probe of the last frame of a burst that can be repeated, or else keeps the last.
func (s *stranger) remember(b *Burst) {
	s.scratch = slices.Grow(s.scratch[:0], int(roce.MaxMTU))
	for i := b.Frames - 1; i >= 0 && !s.repeat(b.Expand(i, s.scratch)); {
		i--
	}
	if s.harmless.Opcode == 0 {
		payload := s.last.Payload[:0]
		s.last = b.Expand(b.Frames-1, s.scratch)
		s.last.Payload = append(payload, s.last.Payload...)
	}
}

// repeat makes the harmless probe of a frame, and reports whether it could.
func (s *stranger) repeat(last roce.Packet) bool {
	switch p := &s.harmless; {
	case last.Opcode.Is(roce.HasAtomicETH):
		p.Opcode, p.Atomic, p.Payload = roce.FetchAdd, roce.AtomicETH{Addr: last.Atomic.Addr}, p.Payload[:0]
	case last.Opcode.Is(roce.IsWrite) && last.Opcode.Is(roce.StartsMessage) && len(last.Payload) > 0:
		p.Opcode, p.Payload = roce.WriteOnly, append(p.Payload[:0], last.Payload...)
		p.RETH = roce.RETH{Addr: last.RETH.Addr, Length: uint32(len(last.Payload))}
	default:
		return false
	}
	return true
}
