package rc

import (
	"github.com/rocegen/rocegen/internal/clock"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A message is kept whole, and cut into segments only as its frames leave. So its length costs no
// memory, and a resend starts wherever it has to.

// mostSegments is those of one burst.
const mostSegments = 64

// segmentBurst makes a burst of up to most frames, from the message w and those that follow it. It ends
// with the first frame that has to ask for an ACK, so that no shorter burst has to.
func (r *Requester) segmentBurst(now clock.Time, w *work, most, askAfter int) {
	q := &r.queue
	if now.Sub(r.askedAt) >= askEvery && r.transport.AwaitsAcks() {
		most = 1
	} else if r.transport.AwaitsAcks() {
		most = min(most, max(1, askAfter-int(r.next-r.asked)))
	}
	segments := q.pool.segments[:min(most, mostSegments)]
	n := w.cut(segments, int(q.pos-w.first), int(r.mtu))
	for i := q.cursor + 1; n < len(segments) && i < q.count && w.allows(q.at(i)); i++ {
		n += q.at(i).cut(segments[n:], 0, int(r.mtu))
	}
	b := &r.burst
	b.Frames, b.psns, b.Segments = n, n, segments[:n]
}

// allows reports whether what may be in flight of the message w also holds for the next work.
func (w *work) allows(next *work) bool {
	return next.wrs == nil && !next.fetches() &&
		(!next.needsReceive() || w.needsReceive() && next.end-next.first == w.end-w.first)
}

// cut fills in the segments of the work from one of its frames on, as far as they go, and returns how many.
func (w *work) cut(segments []stamp.Segment, from, mtu int) int {
	if !w.isRun() {
		return w.message.cut(segments, from*mtu, mtu)
	}
	segments = segments[:min(len(segments), int(w.end-w.first)-from)]
	size := w.message.Length
	for i := range segments {
		s := &segments[i]
		s.Opcode, s.Size, s.Length = roce.WriteOnly, uint16(size), uint32(size)
		s.Addr, s.Payload = w.addrs[from+i], w.message.Data[(from+i)*size:][:size]
	}
	return len(segments)
}

// cut fills in the segments of a SEND or WRITE from an offset on, as far as they go, and returns how many.
func (m *Message) cut(segments []stamp.Segment, offset, mtu int) int {
	middle := m.opcode(false, false)
	for i := range segments {
		size := min(m.Length-offset, mtu)
		last := offset+size == m.Length
		s := &segments[i]
		if s.Opcode = middle; offset == 0 || last {
			s.Opcode = m.opcode(offset == 0, last)
		}
		s.Size, s.Length = uint16(size), uint32(m.Length-offset)
		s.Immediate, s.Addr, s.Word, s.Payload = m.Immediate, m.Addr+uint64(offset), m.Word, nil
		if m.Data != nil {
			s.Payload = m.Data[offset:][:size]
		}
		if last {
			return i + 1
		}
		offset += size
	}
	return len(segments)
}

// opcode returns that of one frame of a SEND or WRITE.
func (m *Message) opcode(first, last bool) roce.Opcode {
	// The WRITE opcodes follow the SEND opcodes in the same order, and each one
	// with immediate data follows the one without.
	op := roce.SendMiddle
	switch {
	case first && last:
		op = roce.SendOnly
	case first:
		op = roce.SendFirst
	case last:
		op = roce.SendLast
	}
	if last && m.HasImmediate {
		op++
	}
	if m.Operation == Write {
		op += roce.WriteFirst
	}
	return op
}

// requestBurst makes the one frame that asks for an answer. After a loss, a READ asks for the rest only.
func (r *Requester) requestBurst(w *work) {
	b := &r.burst
	m := &w.message
	b.Frames, b.psns, b.read = 1, int(w.end-r.queue.pos), m.Operation == Read
	offset := int(r.queue.pos-w.first) * int(r.mtu)
	opcodes := [...]roce.Opcode{Read: roce.ReadRequest, FetchAdd: roce.FetchAdd, CompareSwap: roce.CompareSwap}
	b.Packet = roce.Packet{
		BTH:    roce.BTH{Opcode: opcodes[m.Operation]},
		RETH:   roce.RETH{Addr: m.Addr + uint64(offset), Length: uint32(m.Length - offset)},
		Atomic: roce.AtomicETH{Addr: m.Addr, SwapAdd: m.Word, Compare: m.Compare},
	}
}
