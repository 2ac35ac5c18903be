package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/roce"
)

// Handle takes a response or a CNP from the peer.
func (r *Requester) Handle(now clock.Time, p *roce.Packet) {
	if r.err != nil {
		return
	}
	if p.Opcode == roce.CNP {
		r.CNPs++
		r.congestion.notified(now)
		return
	}
	syndrome := roce.ACK
	if p.Opcode.Is(roce.HasAETH) {
		syndrome = p.AETH.Syndrome
	}
	if r.probe.purpose >= checking {
		r.handleLocation(p.PSN, syndrome)
		return
	}
	fatal := !syndrome.IsACK() && !syndrome.IsRNR() && syndrome != roce.NAKSequence
	if !syndrome.IsACK() {
		r.NAKs++
	}
	ahead := p.PSN.Sub(r.psn(r.acked))
	at := r.acked + uint64(ahead)
	switch {
	case r.transport == Blind:
		if fatal {
			r.err = &NAKError{syndrome, p.PSN}
		}
	case ahead < 0 || r.probe.purpose == settling && r.acked == 0 && p.PSN == nothingExecuted && at >= r.high:
		if syndrome.IsACK() {
			r.handleStandstill()
		}
	case at > r.high || at == r.high && syndrome != roce.NAKSequence:
		r.Strays++
	case fatal:
		r.advance(now, at)
		r.err, r.Lost = &NAKError{syndrome, p.PSN}, r.Counters.Sent-r.Acked
	case syndrome.IsRNR():
		r.handleRNR(now, at, syndrome)
	case syndrome == roce.NAKSequence:
		r.advance(now, at)
		r.handleGap(now)
	case p.Opcode.Is(roce.HasPayload):
		r.handleReadData(now, at, p.Payload)
	default:
		r.advance(now, at+1)
	}
}

// advance notes that the responder has executed everything before to. It stops
// at a READ whose data is missing, and asks for that again.
func (r *Requester) advance(now clock.Time, to uint64) {
	if r.transport == Tofino {
		r.progress(now, to, to-r.acked)
		return
	}
	var data uint64
	at := r.acked
	for i := 0; at < to && !r.queue.at(i).isRead(); i++ {
		end := min(to, r.queue.at(i).end)
		data, at = data+end-at, end
	}
	r.progress(now, at, data)
	if at < to && r.readGapAt != at+1 {
		r.readGapAt = at + 1
		r.handleGap(now)
	}
}

// progress moves the acknowledged PSN up to to, over data data frames.
func (r *Requester) progress(now clock.Time, to, data uint64) {
	if to == r.acked {
		return
	}
	if sample, ok := r.timer.acknowledged(now, to); ok {
		r.window.adapt(sample, r.timer.least, int(r.next-r.acked))
	}
	r.acked, r.next, r.asked = to, max(r.next, to), max(r.asked, to)
	r.progressAt, r.retries, r.rnrs, r.timeoutAt = now, 0, 0, clock.Never
	if data > 0 {
		r.Acked, r.ackedAt = r.Acked+data, now
	}
	if r.transport == Reliable {
		r.queue.seek(r.next)
		r.queue.retire(to)
	} else {
		r.countLost()
	}
	if r.probe.purpose == settling {
		if r.probe.purpose, r.probe.due = noProbe, false; r.next > to { // doubt stays
			r.startProbe(settling)
		}
	}
	if r.next > to {
		r.timeoutAt = now + r.timer.timeout(0)
	}
	done := 0
	for ; done < len(r.stopwatches) && r.stopwatches[done].out && r.stopwatches[done].end <= to; done++ {
		if r.OnLatency != nil {
			r.OnLatency(now - r.stopwatches[done].due)
		}
	}
	if done > 0 {
		r.stopwatches = r.stopwatches[:copy(r.stopwatches, r.stopwatches[done:])]
	}
}

// countLost derives Tofino's losses. The responder's PSN moves by one for each
// frame that it executes, whichever frame that was, so the count stays true when
// NAKs are lost or frames overtake each other.
func (r *Requester) countLost() {
	r.Lost = r.Counters.Sent - min(r.Counters.Sent, r.Acked+r.next-r.acked)
}

// handleGap acts on the news that the responder waits for the PSN r.acked.
func (r *Requester) handleGap(now clock.Time) {
	if r.next == r.acked {
		return
	}
	r.Gaps++
	r.timer.lossy = true
	r.window.shrink()
	r.goBack()
	r.timeoutAt = now + r.timer.timeout(r.retries)
	if r.transport == Tofino {
		r.probe, r.timeoutAt = probe{doubt: true}, clock.Never
		r.countLost()
	}
}

func (r *Requester) handleRNR(now clock.Time, at uint64, syndrome roce.Syndrome) {
	r.RNRs++
	r.advance(now, at)
	if r.rnrs++; r.rnrs > 1 && now-r.progressAt >= r.patience {
		r.err, r.Lost = ErrNotReady, r.Counters.Sent-r.Acked
		return
	}
	r.goBack()
	r.holdUntil, r.timeoutAt, r.retries = now+syndrome.RNRDelay(), clock.Never, 0
	if r.transport == Tofino {
		r.probe = probe{doubt: true}
		r.countLost()
	}
}

func (r *Requester) handleReadData(now clock.Time, at uint64, payload []byte) {
	if r.transport != Reliable {
		r.Strays++
		return
	}
	if r.advance(now, at); r.acked < at {
		return
	}
	w := r.queue.at(0)
	offset := int(at-w.first) * int(r.mtu)
	if !w.isRead() || len(payload) != min(w.message.Length-offset, int(r.mtu)) {
		r.Strays++
		return
	}
	if w.message.Data != nil {
		copy(w.message.Data[offset:], payload)
	}
	r.progress(now, at+1, 0)
}

// StripImmediates acts on a responder that has sent two RNR NAKs in a row, or has
// done so before: it turns the queued WRITEs with immediate data into plain
// ones. It reports whether the responder is such a one.
func (r *Requester) StripImmediates() bool {
	if r.stripping = r.stripping || r.rnrs >= 2; !r.stripping {
		return false
	}
	for i := range r.queue.count {
		if w := r.queue.at(i); w.records == nil && w.message.Operation == Write {
			w.message.HasImmediate = false
		}
	}
	return true
}
