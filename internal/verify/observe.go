package verify

import (
	"unsafe"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Observe carries out the last fresh frames of a burst that a queue pair has sent. The
// frames before those are resent ones, which a collector does not execute again.
func (m *Model) Observe(qp int, b *rc.Burst, fresh int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	from := b.Frames - fresh
	if b.Records != nil && b.Shape == wordWrites && m.sharedSlot == 0 {
		from += m.writeWords(b.Records[from*wordWrites.RecordLen():])
	}
	for i := from; i < b.Frames; i++ {
		if b.Records != nil && (i-from)%prefetchLen == 0 {
			m.prefetch(b.Records[i*b.Shape.RecordLen():], b.Shape.RecordLen())
		}
		switch p := b.Expand(i, m.repeated[:]); {
		case p.Opcode.Is(roce.HasAtomicETH):
			m.atomic(p.Atomic.Addr-m.base, p.Opcode, &p.Atomic)
		case p.Opcode.Is(roce.IsWrite):
			m.write(qp, p.RETH.Addr-m.base, p.Payload)
		}
	}
}

const prefetchLen = 32

// prefetch asks for what the first work requests will change, so that their misses of the cache overlap.
func (m *Model) prefetch(records []byte, recordLen int) {
	m.lines = m.lines[:0]
	for at := 0; at < min(len(records), prefetchLen*recordLen); at += recordLen {
		offset := be.Uint64(records[at:]) - m.base
		p, o := m.find(offset / PageLen)
		if p != nil {
			simd.Cover(&m.lines, (*byte)(unsafe.Add(unsafe.Pointer(p), unsafe.Offsetof(p.want)+uintptr(offset%PageLen))))
			simd.Cover(&m.lines, (*byte)(unsafe.Add(unsafe.Pointer(p), unsafe.Offsetof(p.written)+uintptr(offset%PageLen/8))))
		}
		if o != nil {
			simd.Cover(&m.lines, &o.slots[int(offset%PageLen)/m.sharedSlot])
		}
	}
	m.lines.Prefetch()
}

var wordWrites = stamp.Shape{Opcode: roce.WriteOnly, Size: 8}

// writeWords is write for the first records of the usual slot, and returns how many.
// Its loop is short, so that many of its misses of the cache overlap.
func (m *Model) writeWords(records []byte) (done int) {
	const recordLen = stamp.RecordBody + 8
	for ; len(records) >= recordLen; records = records[recordLen:] {
		offset := be.Uint64(records) - m.base
		if offset%8 != 0 {
			break
		}
		var p *page
		if index := offset / PageLen; m.last != nil && index/tablePages == m.last.number {
			p = m.last.pages[index%tablePages]
		}
		if p == nil {
			p = m.page(offset / PageLen)
		}
		// Indexing p would first read its start, to check for nil: one more miss of the TLB.
		at := uintptr(offset % PageLen)
		word := le.Uint64(records[stamp.RecordBody:])
		le.PutUint64((*[8]byte)(unsafe.Add(unsafe.Pointer(p), unsafe.Offsetof(p.want)+at))[:], word)
		if word == 0 || m.marking {
			p.written[at/8] = 0xff
		}
		done++
	}
	return done
}

// anyOrder is the writer of an atomic: sums need no order, and one slot's swaps come from
// one queue pair.
const anyOrder = -1

func (m *Model) write(qp int, offset uint64, data []byte) {
	m.mark()
	for len(data) > 0 {
		index := offset / PageLen
		p := m.page(index)
		from := int(offset % PageLen)
		to := min(PageLen, from+len(data))
		if m.sharedSlot != 0 && qp != anyOrder {
			m.noteWriter(index, uint16(qp+1), from, to)
		}
		copy(p.want[from:to], data)
		for at := from; at < to; at = at&^7 + 8 {
			p.written[at/8] |= uint8(1<<min(8, to-at&^7) - 1<<(at%8))
		}
		offset += uint64(to - from)
		data = data[to-from:]
	}
}

// atomic takes counters to be little-endian.
func (m *Model) atomic(offset uint64, op roce.Opcode, operands *roce.AtomicETH) {
	var counter [8]byte
	m.Read(counter[:], offset)
	if held := le.Uint64(counter[:]); op == roce.FetchAdd {
		le.PutUint64(counter[:], held+operands.SwapAdd)
	} else if held == operands.Compare {
		le.PutUint64(counter[:], operands.SwapAdd)
	}
	m.write(anyOrder, offset, counter[:])
}
