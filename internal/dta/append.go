package dta

import (
	"math/bits"
	"slices"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// An Append list is a ring of entries. One of four bytes is a little-endian value. A
// longer one is stored as reported, with zeros up to a power of two. A batch is one WRITE
// at the head. A partial batch is a shorter WRITE, and a batch that would cross the end
// of the ring is split.
const (
	valueLen    = 4
	maxEntryLen = 32
)

type appendKind struct{}

func init() { define(Append, &appendKind{}) }

func (*appendKind) traits() Traits {
	return Traits{Name: "append", Port: 1338, Lists: true, DefaultSize: valueLen, MaxSize: maxEntryLen}
}

func (*appendKind) geometry() geometry { return geometry{} } // a slot is the entry alone

func (*appendKind) newWriter(t Target, q *rc.Requester) Writer {
	return &AppendWriter{target: t, queue: q, width: t.Width(), slotLen: t.SlotLen()}
}

func (*appendKind) cost(t *Target, _ roce.MTU) (frames, bytes float64) {
	return 1 / float64(t.Batch), float64(t.SlotLen())
}

// sample gives report i the number i+1 as 4 big-endian bytes, repeated.
func (*appendKind) sample(l *Layout, data []byte, first, step uint64) {
	repeatBigEndian(data, l.Width(), uint32(first+1), uint32(step))
}

// AppendWriter is the Writer of one list.
type AppendWriter struct {
	target         Target
	queue          *rc.Requester
	width, slotLen int
	kept           []byte // entries as reported
	buffer         [MaxBatch * maxEntryLen]byte
	aged           bool // kept has seen an Expire
}

// Head returns the slot that the next WRITE goes to.
func (w *AppendWriter) Head() uint64 { return w.target.Head }

// HeadOf returns the Head of a list's writer, or nil for any other.
func HeadOf(w Writer) *uint64 {
	list, ok := w.(*AppendWriter)
	if !ok {
		return nil
	}
	head := list.Head()
	return &head
}

// Write implements Writer.
func (w *AppendWriter) Write(r *Reports) {
	data := r.Data
	batchLen := w.target.Batch * w.width
	if r.Immediate {
		for i, list := range r.Keys {
			w.keep(data[i*w.width:][:w.width])
			w.Flush()
			w.queue.Signal(list)
		}
		return
	}
	if len(w.kept) > 0 {
		n := min(len(data), batchLen-len(w.kept))
		w.keep(data[:n])
		data = data[n:]
		if len(w.kept) == batchLen {
			w.Flush()
		}
	}
	whole := len(data) / batchLen * batchLen
	w.post(data[:whole], w.target.Batch)
	w.keep(data[whole:])
}

func (w *AppendWriter) keep(values []byte) {
	w.kept = append(w.buffer[:len(w.kept)], values...)
}

// Kept implements Writer.
func (w *AppendWriter) Kept() int { return len(w.kept) / w.width }

// Expire implements Writer: a partial batch waits out one whole interval.
func (w *AppendWriter) Expire() {
	if w.aged {
		w.Flush()
	}
	w.aged = len(w.kept) > 0
}

// Flush implements Writer.
func (w *AppendWriter) Flush() {
	w.post(w.kept, w.Kept())
	w.kept = nil
	w.aged = false
}

// post writes whole batches of the given number of values.
func (w *AppendWriter) post(values []byte, batch int) {
	t := &w.target
	batchLen := batch * w.width
	for len(values) > 0 {
		toEnd := t.Slots - t.Head
		if toEnd < uint64(batch) {
			w.post(values[:toEnd*uint64(w.width)], int(toEnd))
			w.post(values[toEnd*uint64(w.width):batchLen], batch-int(toEnd))
			values = values[batchLen:]
			continue
		}
		shape := writeShape(batch * w.slotLen)
		n := min(len(values)/batchLen, rc.MostWorkRequests(shape), int(toEnd/uint64(batch)))
		addr := t.Addr + t.Head*uint64(w.slotLen)
		if w.width == valueLen {
			fillBatches(w.queue.Reserve(shape, n), shape.RecordLen(), addr, values[:n*batchLen], batchLen)
		} else {
			w.postEntries(shape, addr, values[:n*batchLen], batchLen)
		}
		t.Head = (t.Head + uint64(n*batch)) % t.Slots
		values = values[n*batchLen:]
	}
}

// postEntries writes batches of long entries from an address on: as records if they fit, and else as messages.
func (w *AppendWriter) postEntries(shape stamp.Shape, addr uint64, entries []byte, batchLen int) {
	size := int(shape.Size)
	if size > stamp.MaxInline {
		payloads := w.queue.Lend(len(entries) / batchLen * size)
		w.fillSlots(payloads, entries)
		for payload := range slices.Chunk(payloads, size) {
			w.queue.Post(&rc.Message{Addr: addr, Length: size, Data: payload})
			addr += uint64(size)
		}
		return
	}
	records := w.queue.Reserve(shape, len(entries)/batchLen)
	for batch := range slices.Chunk(entries, batchLen) {
		be.PutUint64(records, addr)
		w.fillSlots(records[stamp.RecordBody:][:size], batch)
		records = records[shape.RecordLen():]
		addr += uint64(size)
	}
}

func (w *AppendWriter) fillSlots(slots, entries []byte) {
	if w.width == w.slotLen {
		copy(slots, entries)
		return
	}
	clear(slots)
	for ; len(entries) > 0; entries = entries[w.width:] {
		copy(slots, entries[:w.width])
		slots = slots[w.slotLen:]
	}
}

func fillBatches(records []byte, recordLen int, addr uint64, values []byte, batchLen int) {
	if simd.Batches(records, addr, values, batchLen) {
		return
	}
	n := len(values) / batchLen
	for i := range n {
		be.PutUint64(records[i*recordLen:][:8], addr+uint64(i*batchLen))
	}
	at := 0
	for ; at+8 <= batchLen; at += 8 { // two values of each batch at once
		to := stamp.RecordBody + at
		for from := at; from < len(values); from += batchLen {
			le.PutUint64(records[to:to+8:to+8], bits.RotateLeft64(be.Uint64(values[from:from+8:from+8]), 32))
			to += recordLen
		}
	}
	for i := 0; i < n && at < batchLen; i++ {
		le.PutUint32(records[i*recordLen+stamp.RecordBody+at:], be.Uint32(values[i*batchLen+at:]))
	}
}

// CopySlots appends to slots those of a list from position from up to position to,
// oldest first. Position p is slot p modulo the ring's length, and the range is at most
// that long.
func (l *Layout) CopySlots(slots, mem []byte, from, to uint64) []byte {
	slotLen := uint64(l.SlotLen())
	start := from % l.Slots
	toEnd := min(to-from, l.Slots-start)
	slots = append(slots, mem[start*slotLen:][:toEnd*slotLen]...)
	return append(slots, mem[:(to-from-toEnd)*slotLen]...)
}

// DropEmpty removes the slots that are all zeros, in place.
func (l *Layout) DropEmpty(slots []byte) []byte {
	kept := slots[:0]
	for slot := range slices.Chunk(slots, l.SlotLen()) {
		if !allZero(slot) {
			kept = append(kept, slot...)
		}
	}
	return kept
}
