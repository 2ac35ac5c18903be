package rc

import (
	"time"

	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// askEvery is the longest that frames go out without one asking for an ACK.
const askEvery = time.Millisecond

// Burst is what a requester wants sent: a run of compact work requests, segments of messages, or one packet.
type Burst struct {
	Frames int
	// Records holds one compact work request a frame, or is nil.
	Records []byte
	Shape   stamp.Shape
	// Segments holds one for each frame, or is nil.
	Segments []stamp.Segment
	// Packet is the whole packet if there are neither, but for the fields that the requester does not
	// know: DestQP, PKey, MigReq and the rkey. Else it has the first frame's PSN and the last frame's AckReq.
	Packet roce.Packet

	psns  int // a READ takes one for each response
	probe bool
	read  bool
}

// CarriesData reports whether the burst is neither a probe nor the request of a READ.
func (b *Burst) CarriesData() bool { return !b.probe && !b.read }

// Expand returns the opcode, headers and payload of one frame. It builds a repeated payload in scratch,
// which must then hold the path MTU.
func (b *Burst) Expand(i int, scratch []byte) (p roce.Packet) {
	switch {
	case b.Records != nil:
		b.Shape.Expand(&p, b.Records[i*b.Shape.RecordLen():], 0, scratch)
	case b.Segments != nil:
		b.Segments[i].Expand(&p, 0, scratch)
	default:
		p = b.Packet
	}
	return p
}

// Next returns at most limit frames to send now, or nil. It changes nothing:
// call Sent once they are on their way, or call Next again with a lower limit.
// The burst is valid until the next call on any requester of the same Pool.
func (r *Requester) Next(now clock.Time, limit int) *Burst {
	q := &r.queue
	b := &r.burst
	if r.err != nil || limit <= 0 {
		return nil
	}
	if r.probe.due {
		return r.probeBurst()
	}
	if q.pos == q.tail || now < r.holdUntil || r.probe.purpose != noProbe {
		return nil
	}
	w := q.at(q.cursor)
	room, askAfter := r.allowance(w)
	n := min(limit, room, askAfter, r.congestion.allowance(now), r.spacing.allowance(now))
	timed := r.nextStopwatch()
	if timed != nil {
		n = min(n, int(timed.end-q.pos))
	}
	if n <= 0 {
		return nil
	}
	b.probe = false
	b.read = false
	b.Records = nil
	b.Segments = nil
	switch {
	case w.wrs != nil:
		n = min(n, int(w.end-q.pos))
		size := w.shape.RecordLen()
		b.Frames = n
		b.psns = n
		b.Shape = w.shape
		b.Records = w.wrs[int(q.pos-w.first)*size:][:n*size]
	case w.fetches():
		r.requestBurst(w)
	default:
		r.segmentBurst(now, w, n, askAfter)
	}
	end := q.pos + uint64(b.psns)
	b.Packet.PSN = r.psn(r.next)
	b.Packet.AckReq = r.transport.AwaitsAcks() && (b.psns >= room ||
		int(r.next-r.asked)+b.psns >= askAfter ||
		now.Sub(r.askedAt) >= askEvery ||
		end == q.tail && r.transport.Resends() ||
		timed != nil && end >= timed.end)
	return b
}

// allowance returns how many frames of w may be sent, and after how many frames
// an ACK should be asked for.
func (r *Requester) allowance(w *work) (room, askAfter int) {
	size := r.policy.window(r)
	inFlight := int(r.next - r.acked)
	room = size - inFlight
	askAfter = max(1, size/4)
	switch {
	case !r.transport.AwaitsAcks():
		return room, askAfter
	case r.stranger != nil && r.stranger.unsure && !w.fetches():
		if !w.isRun() && r.queue.cursor == 0 && r.transport.Resends() {
			return room, 1
		}
		return 1 - inFlight, 1
	case r.transport.Resends() && w.needsReceive():
		frames := r.receives.size()
		if w.wrs == nil {
			frames *= int(w.end - w.first)
		}
		room = min(room, frames-inFlight)
		askAfter = min(askAfter, max(1, frames/4))
	case w.isAtomic():
		room = min(room, r.outstanding-inFlight)
	case w.fetches() && inFlight > 0 && (int(w.end-r.queue.pos) > room || r.readsBefore(w) >= r.reads.size):
		room = 0
	}
	if r.slowness.slow && r.ackEvery == unbounded {
		return room, 1
	}
	return room, min(askAfter, r.ackEvery)
}

// readsBefore counts the requests in flight before w that hold a responder resource.
func (r *Requester) readsBefore(w *work) int {
	return int(w.resourcesBefore - r.queue.at(0).resources(r.acked))
}

// Sent notes that the burst which Next returned last is on its way. It
// returns how many of its frames are data that went out for the first time.
func (r *Requester) Sent(now clock.Time) (fresh int) {
	q := &r.queue
	b := &r.burst
	if b.probe {
		r.probeSent(now)
		return 0
	}
	if r.stranger != nil && r.transport == Tofino {
		r.stranger.remember(b)
	}
	fresh = r.policy.sent(r, now, b)
	r.next += uint64(b.psns)
	r.high = max(r.high, r.next)
	q.seek(q.pos + uint64(b.psns))
	r.retire()
	q.pool.waiting -= fresh
	r.congestion.sent(now, b.psns)
	r.spacing.sent(now, fresh)
	if timed := r.nextStopwatch(); timed != nil && timed.end <= q.pos {
		timed.end = r.next
		timed.out = true
	}
	if r.next > r.acked && r.timeoutAt == clock.Never {
		r.timeoutAt = now.Add(r.timer.timeout(r.retries))
	}
	if b.Packet.AckReq {
		r.asked = r.next
		r.askedAt = now
		if fresh > 0 {
			r.timer.start(now, r.next)
		}
	}
	r.Counters.Sent += uint64(fresh)
	r.Retransmits += uint64(b.psns - fresh)
	switch {
	case b.read:
		r.Reads++
		r.PayloadBytes += uint64(min(1, fresh)) * uint64(b.Packet.RETH.Length)
		return 0
	case b.Records != nil:
		r.PayloadBytes += uint64(fresh * int(b.Shape.Size))
	case b.Segments != nil:
		for i := b.Frames - fresh; i < b.Frames; i++ {
			r.PayloadBytes += uint64(b.Segments[i].Size)
		}
	}
	return fresh
}

// Deadline returns when Tick has to be called at the latest, and Next after it.
func (r *Requester) Deadline(now clock.Time) clock.Time {
	if r.err != nil {
		return clock.Never
	}
	deadline := r.timeoutAt
	if r.queue.pos < r.queue.tail {
		if r.holdUntil > now {
			return r.holdUntil
		}
		deadline = min(deadline, r.congestion.deadline(now), r.spacing.deadline(now))
	}
	return deadline
}

// Tick runs the retransmission timer.
func (r *Requester) Tick(now clock.Time) {
	if now < r.timeoutAt || r.err != nil {
		return
	}
	// A process that was stopped for a while has not tried at all, so time alone
	// does not end the retries.
	const leastRetries = 2
	// Nor is a responder silent that is merely too busy with the other queue pairs.
	heardAt := max(r.progressAt, r.queue.pool.progressAt)
	if now.Sub(heardAt) >= r.patience && r.retries >= leastRetries {
		r.err = ErrNoAnswer
		if r.stranger != nil && r.stranger.doubted {
			r.err = ErrNoProgress
		}
		return
	}
	r.retries++
	r.timer.expired(now, r.retries, r.queue.count > 0 && r.queue.at(0).fetches())
	r.timeoutAt = now.Add(r.timer.timeout(r.retries))
	if giveUpAt := heardAt.Add(r.patience); giveUpAt > now {
		r.timeoutAt = min(r.timeoutAt, giveUpAt)
	}
	if r.probe.purpose != noProbe {
		r.repeatProbe()
		return
	}
	if now.Sub(heardAt) >= r.patience/2 && r.transport.Resends() {
		r.ping()
	}
	r.policy.timedOut(r)
}

// goBack makes the first unacknowledged PSN the next to be sent.
func (r *Requester) goBack() {
	r.next = r.acked
	r.asked = r.acked
	r.timer.cancel() // what comes now may answer either frame with that PSN
	r.dropStopwatches(r.stopwatchesOut())
	r.policy.wentBack(r)
}
