package dta

import (
	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// Operation is the RDMA operation of the Write primitive, whose report is a slot
// and a word. The payload is that word, repeated and cut to the slot's length.
type Operation uint8

// The operations. Immediate data is the low half of the word, and a FETCH_ADD
// adds 1 to a slot of 8 bytes.
const (
	OpWrite Operation = iota
	OpWriteImmediate
	OpSend
	OpRead
	OpFetchAdd
)

// OperationNames lists the names of the operations, by value.
var OperationNames = []string{"write", "write-imm", "send", "read", "fetch-add"}

func (o Operation) String() string { return nameOf(OperationNames, o) }

// NeedsResources reports whether the target takes READs or atomics, which a
// collector has to grant in its REP.
func (t *Target) NeedsResources() bool {
	return t.Primitive == KeyIncrement || t.Primitive == Write && t.Operation >= OpRead
}

func newPlainWriter(t Target, q *rc.Requester) Writer {
	switch {
	case t.Operation == OpFetchAdd:
		return &keyedWriter{target: t, queue: q, shape: stamp.Shape{Opcode: roce.FetchAdd, Size: counterLen}, fill: fillPlain}
	case t.Operation == OpWrite && t.Size <= int(q.MTU()):
		shape := writeShape(t.Size)
		shape.Repeat = t.Size > 8
		return &keyedWriter{target: t, queue: q, shape: shape, fill: fillPlain}
	}
	return &messageWriter{target: t, queue: q}
}

func fillPlain(records []byte, t *Target, _ int, slots []uint32, words []byte) {
	const recordLen = stamp.RecordBody + 8
	base, size, adding := t.Addr, uint64(t.Size), t.Operation == OpFetchAdd
	i := 0
	if !adding {
		i = simd.Slots(records, slots, words, base, uint32(size))
	}
	for ; i < len(slots); i++ {
		record, word := (*[recordLen]byte)(records[i*recordLen:]), le.Uint64(words[i*8:])
		if adding {
			word = 1 << 56 // 1, big-endian
		}
		be.PutUint64(record[:], base+uint64(slots[i])*size)
		le.PutUint64(record[stamp.RecordBody:], word)
	}
}

// messageWriter posts what does not fit a record.
type messageWriter struct {
	keepsNothing
	target Target
	queue  *rc.Requester
}

func (w *messageWriter) Write(r *Reports) {
	t := &w.target
	m := rc.Message{Length: t.Size, HasImmediate: t.Operation == OpWriteImmediate}
	m.Operation = [...]rc.Operation{OpSend: rc.Send, OpRead: rc.Read}[t.Operation]
	for i, slot := range r.Keys {
		m.Addr, m.Word = t.Addr+uint64(slot)*uint64(t.Size), le.Uint64(r.Data[i*8:])
		m.Immediate = uint32(m.Word)
		w.queue.Post(&m)
	}
}
