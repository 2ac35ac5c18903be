package rc

import (
	"encoding/binary"

	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A message is kept whole, and cut into compact work requests only as its frames leave. So
// its length costs no memory, and a resend starts wherever it has to.
const (
	mostMessageFrames = 256 // of one burst
	repeatWRLen       = 16
)

// messageBurst makes the burst of up to most frames that starts in a message.
func (r *Requester) messageBurst(w *work, most int) {
	q := &r.queue
	b := &r.burst
	m := &w.message
	mtu := int(r.mtu)
	offset := int(q.pos-w.first) * mtu
	size := min(m.Length-offset, mtu)
	op := m.opcode(offset == 0, offset+size == m.Length)
	b.Frames = 1
	if op == roce.SendMiddle || op == roce.WriteMiddle {
		b.Frames = min(most, int(w.end-q.pos)-1)
	}
	switch {
	case m.Operation == Read: // after a loss this asks for the rest only
		r.packetBurst(m, roce.ReadRequest, offset, 0)
		b.psns = int(w.end - q.pos)
		b.read = true
		return
	case w.fetches():
		r.packetBurst(m, roce.FetchAdd, 0, 0)
		if m.Operation == CompareSwap {
			b.Packet.Opcode = roce.CompareSwap
		}
		b.Packet.Atomic = roce.AtomicETH{Addr: m.Addr, SwapAdd: m.Word, Compare: m.Compare}
		return
	case m.Data == nil && size > 0:
		b.Shape = stamp.Repeated(op, size)
		if op == roce.WriteFirst {
			b.Shape.Length = uint32(m.Length)
		}
		for i := range b.Frames {
			q.pool.setWR(i, m.Addr+uint64(offset+i*mtu), m.Word, nil)
		}
	case b.Frames > 1:
		for i := range b.Frames {
			q.pool.setWR(i, m.Addr+uint64(offset+i*mtu), 0, m.Data[offset+i*mtu:][:mtu])
		}
		r.takePayloads(op, mtu)
	case op == roce.WriteOnly && r.gatherWrites(most):
		r.takePayloads(op, size)
	default:
		r.packetBurst(m, op, offset, size)
		return
	}
	b.psns = b.Frames
	b.Records = q.pool.wrs[:b.Frames*repeatWRLen]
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

func (p *Pool) setWR(i int, addr, word uint64, payload []byte) {
	wr := p.wrs[i*repeatWRLen:][:repeatWRLen]
	binary.BigEndian.PutUint64(wr, addr)
	binary.LittleEndian.PutUint64(wr[stamp.RecordBody:], word)
	if payload != nil {
		p.payloads[i] = payload
	}
}

func (r *Requester) takePayloads(op roce.Opcode, size int) {
	r.burst.Shape = stamp.Shape{Opcode: op, Size: uint16(size), Repeat: true}
	r.burst.Payloads = r.queue.pool.payloads[:r.burst.Frames]
}

// gatherWrites makes compact work requests of the single-frame WRITEs of one length that come
// next. It reports whether there are enough to be worth a template.
func (r *Requester) gatherWrites(most int) bool {
	const fewest = 4
	q := &r.queue
	length := q.at(q.cursor).message.Length
	n := 0
	for ; n < min(most, q.count-q.cursor) && length > 0; n++ {
		w := q.at(q.cursor + n)
		m := &w.message
		if w.wrs != nil || m.Operation != Write || m.HasImmediate || m.Length != length || m.Data == nil {
			break
		}
		q.pool.setWR(n, m.Addr, 0, m.Data[:length])
	}
	if n < fewest {
		return false
	}
	r.burst.Frames = n
	return true
}

// packetBurst leaves one frame to the plain encoder.
func (r *Requester) packetBurst(m *Message, op roce.Opcode, offset, size int) {
	b := &r.burst
	b.psns = 1
	b.Records = nil
	b.Packet = roce.Packet{
		BTH:       roce.BTH{Opcode: op, Solicited: op.Is(roce.HasImmediate)},
		RETH:      roce.RETH{Addr: m.Addr + uint64(offset), Length: uint32(m.Length - offset)},
		Immediate: m.Immediate,
	}
	if size > 0 {
		b.Packet.Payload = m.Data[offset:][:size]
	}
}
