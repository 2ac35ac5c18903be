package dta

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// An Append list is a ring of little-endian values. A batch is one WRITE at the
// head. A partial batch is a shorter WRITE, and a batch that would cross the end
// of the ring is split.
const valueLen = 4

func init() {
	define(Append, primitive{
		Traits:    Traits{Name: "append", Port: 1338, Lists: true},
		slotLen:   valueLen,
		width:     valueLen,
		newWriter: func(t Target, q *rc.Requester) Writer { return &AppendWriter{target: t, queue: q} },
		cost:      func(t *Target, _ roce.MTU) (frames, bytes float64) { return 1 / float64(t.Batch), valueLen },
		sample:    func(data []byte, _ int, first, step uint64) { countBigEndian(data, uint32(first+1), uint32(step)) },
	})
}

// AppendWriter is the Writer of one list.
type AppendWriter struct {
	target Target
	queue  *rc.Requester
	kept   []byte // values as reported
	buffer [MaxBatch * valueLen]byte
	aged   bool // kept has seen an Expire
}

// Head returns the slot that the next WRITE goes to.
func (w *AppendWriter) Head() uint64 { return w.target.Head }

// Write implements Writer.
func (w *AppendWriter) Write(r *Reports) {
	data := r.Data
	batchLen := w.target.Batch * valueLen
	if r.Immediate {
		for i, list := range r.Keys {
			w.keep(data[i*valueLen:][:valueLen])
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
func (w *AppendWriter) Kept() int { return len(w.kept) / valueLen }

// Expire implements Writer: a partial batch waits out one whole interval.
func (w *AppendWriter) Expire() {
	if w.aged {
		w.Flush()
	}
	w.aged = len(w.kept) > 0
}

// Flush implements Writer.
func (w *AppendWriter) Flush() {
	w.post(w.kept, len(w.kept)/valueLen)
	w.kept = nil
	w.aged = false
}

// post writes whole batches of the given number of values.
func (w *AppendWriter) post(values []byte, batch int) {
	t := &w.target
	batchLen := batch * valueLen
	for len(values) > 0 {
		toEnd := t.Slots - t.Head
		if toEnd < uint64(batch) {
			w.post(values[:toEnd*valueLen], int(toEnd))
			w.post(values[toEnd*valueLen:batchLen], batch-int(toEnd))
			values = values[batchLen:]
			continue
		}
		shape := writeShape(batchLen)
		n := min(len(values)/batchLen, rc.MostRecords(shape), int(toEnd/uint64(batch)))
		fillBatches(w.queue.Reserve(shape, n), shape.RecordLen(), t.Addr+t.Head*valueLen, values[:n*batchLen], batchLen)
		t.Head = (t.Head + uint64(n*batch)) % t.Slots
		values = values[n*batchLen:]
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

// QueryList appends to values those of a list from position from up to position
// to, oldest first. Position p is slot p modulo the ring's length, and the range
// is at most that long. With skipEmpty, zeros are left out.
func QueryList(values []uint32, mem []byte, from, to uint64, skipEmpty bool) []uint32 {
	slots := uint64(len(mem) / valueLen)
	for p := from; p < to; p++ {
		if v := le.Uint32(mem[p%slots*valueLen:]); v != 0 || !skipEmpty {
			values = append(values, v)
		}
	}
	return values
}
