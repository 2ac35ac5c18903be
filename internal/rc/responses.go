package rc

import (
	"encoding/binary"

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
		if r.stranger != nil {
			r.timeProbe(now)
			r.heardProbe(p)
		}
		r.handleLocation(p.PSN, syndrome)
		return
	}
	r.answeredAt = now
	fatal := !syndrome.IsACK() && !syndrome.IsRNR() && syndrome != roce.NAKSequence
	// Without ACKs, a NAK that asks for the next frame tells of no loss. It is a late answer to a probe.
	if !syndrome.IsACK() && (r.transport.AwaitsAcks() || syndrome != roce.NAKSequence || p.PSN != r.PSN()) {
		r.NAKs++
	}
	ahead := p.PSN.Sub(r.psn(r.acked))
	at := r.acked + uint64(ahead)
	switch {
	case !r.transport.AwaitsAcks():
		if fatal {
			r.err = &NAKError{syndrome, p.PSN}
		}
	case ahead < 0 || r.admitsNothing(p.PSN) && at >= r.high:
		if syndrome.IsACK() {
			r.handleStandstill(now, p.PSN)
		}
	case r.probe.closing && at == r.next && syndrome.IsACK():
		if r.stranger == nil || r.believes(at+1, p.AETH.MSN) {
			r.handleClosed(now)
		}
	case at > r.high || at == r.high && syndrome != roce.NAKSequence:
		r.Strays++
		if syndrome.IsACK() && p.PSN != nothingExecuted {
			r.Overtaken++
		}
	case fatal:
		r.advance(now, at)
		r.refused(&NAKError{syndrome, p.PSN})
	case syndrome.IsRNR():
		r.handleRNR(now, at, syndrome)
	case syndrome == roce.NAKSequence && at+1 == r.wentBackTo:
		// The PSN has gone to a new frame since, and this NAK is about the old one.
	case syndrome == roce.NAKSequence && at < r.probe.sweptTo:
		r.fillGap(now, at)
	case syndrome == roce.NAKSequence:
		r.advance(now, at)
		r.handleGap(now)
	case p.Opcode.Is(roce.HasPayload):
		r.handleReadData(now, at, p.Payload)
	case p.Opcode == roce.AtomicAcknowledge && r.transport.Resends() && r.queue.fetchesAt(at):
		r.handleReadData(now, at, binary.BigEndian.AppendUint64(nil, p.Original))
	case r.stranger != nil && !r.believes(at+1, p.AETH.MSN):
	default:
		r.receives.acknowledged(syndrome, int(at+1-r.acked))
		r.advance(now, at+1)
	}
}

// advance notes that the responder has executed everything before to.
func (r *Requester) advance(now clock.Time, to uint64) { r.policy.executed(r, now, to) }

// refused gives up on a responder that has said that it will execute no more.
func (r *Requester) refused(why error) {
	r.err = why
	r.Lost = r.Counters.Sent - r.Acked
}

// progress moves the acknowledged PSN up to to, over data data frames.
func (r *Requester) progress(now clock.Time, to, data uint64) {
	if to == r.acked {
		return
	}
	if sample, ok := r.timer.acknowledged(now, to); ok {
		r.window.adapt(sample, r.timer.least, int(r.next-r.acked))
	}
	r.acked = to
	r.next = max(r.next, to)
	r.asked = max(r.asked, to)
	r.progressAt = now
	r.queue.pool.progressAt = now
	r.retries = 0
	r.rnrs = 0
	if data > 0 {
		r.Acked += data
		r.ackedAt = now
	}
	r.timeoutAt = clock.Never
	if r.next > to {
		r.timeoutAt = now.Add(r.timer.timeout(0))
	}
	r.retire()
	r.readStopwatches(now)
	if r.slowness.slow {
		r.paceSlow(now)
	}
}

// handleGap acts on the news that the responder waits for the PSN r.acked.
func (r *Requester) handleGap(now clock.Time) {
	if r.next == r.acked {
		return
	}
	r.Gaps++
	r.timer.lossy = true
	r.window.shrink()
	r.timeoutAt = now.Add(r.timer.timeout(r.retries))
	r.goBack()
}

func (r *Requester) handleRNR(now clock.Time, at uint64, syndrome roce.Syndrome) {
	r.RNRs++
	r.advance(now, at)
	r.rnrs++
	r.receives.refused()
	if r.rnrs > 1 && now.Sub(r.progressAt) >= r.patience {
		r.refused(ErrNotReady)
		return
	}
	r.goBack()
	r.holdUntil = now.Add(syndrome.RNRDelay())
	r.timeoutAt = clock.Never
	r.retries = 0
}

func (r *Requester) handleReadData(now clock.Time, at uint64, payload []byte) {
	if !r.transport.Resends() {
		r.Strays++
		return
	}
	r.advance(now, at)
	if r.acked < at { // the responder is busy with what it was asked before the loss
		r.timeoutAt = now.Add(r.timer.timeout(r.retries))
		return
	}
	w := r.queue.at(0)
	offset := int(at-w.first) * int(r.mtu)
	if !w.fetches() || len(payload) != min(w.message.Length-offset, int(r.mtu)) {
		r.Strays++
		return
	}
	if w.message.Data != nil {
		copy(w.message.Data[offset:], payload)
	}
	r.WireBytes += uint64(r.responseOverhead + len(payload))
	if at+1 == w.end {
		r.reads.complete(r.outstanding)
	}
	r.progress(now, at+1, 1)
}

// StripImmediates acts on a responder that has sent two RNR NAKs in a row, or has
// done so before: it turns the queued WRITEs with immediate data into plain
// ones. It reports whether the responder is such a one.
func (r *Requester) StripImmediates() bool {
	r.stripping = r.stripping || r.rnrs >= 2
	if !r.stripping {
		return false
	}
	for i := range r.queue.count {
		if w := r.queue.at(i); w.wrs == nil && w.message.Operation == Write {
			w.message.HasImmediate = false
		}
	}
	return true
}
