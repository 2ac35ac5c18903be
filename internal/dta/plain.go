package dta

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A report of the Write primitive is a slot and a word. The payload is that word,
// repeated and cut to the slot's length. Immediate data is the low half of the
// word. A FETCH_ADD adds 1 to a slot of 8 bytes, and a COMPARE_SWAP puts the word plus 1
// in a slot that holds 0.
const wordLen = 8

type plainKind struct{}

func init() { define(Write, &plainKind{}) }

func (*plainKind) traits() Traits {
	return Traits{Name: "write", Plain: true, Port: 1337, DefaultSize: wordLen}
}

func (*plainKind) geometry() geometry { return geometry{width: wordLen} }

func (*plainKind) cost(t *Target, mtu roce.MTU) (frames, bytes float64) {
	return float64(mtu.Frames(t.Size)), float64(t.Size)
}

// sample gives report i the word i, little-endian.
func (*plainKind) sample(_ *Layout, b []byte, first, _ uint64) { countWords(b, first) }

// countWords fills b with consecutive little-endian numbers of 8 bytes.
func countWords(b []byte, first uint64) {
	for ; len(b) >= 32; b = b[32:] {
		le.PutUint64(b, first)
		le.PutUint64(b[8:], first+1)
		le.PutUint64(b[16:], first+2)
		le.PutUint64(b[24:], first+3)
		first += 4
	}
	for ; len(b) >= 8; b = b[8:] {
		le.PutUint64(b, first)
		first++
	}
}

func (*plainKind) newWriter(t Target, q *rc.Requester) Writer {
	effect := t.Effect()
	if effect.NeedsResending || t.Size == 0 || t.Size > int(q.MTU()) {
		return &messageWriter{target: t, queue: q}
	}
	shape := stamp.Repeated(effect.Opcode, t.Size)
	return &keyedWriter{target: t, queue: q, shape: shape, fill: fillPlain}
}

func fillPlain(records []byte, t *Target, _ int, slots []uint32, words []byte) {
	const recordLen = stamp.RecordBody + 8
	base := t.Addr
	size := uint64(t.Size)
	operand := t.Effect().operand
	i := 0
	if operand == nil {
		i = simd.Slots(records, slots, words, base, uint32(size))
	}
	for ; i < len(slots); i++ {
		record := (*[recordLen]byte)(records[i*recordLen:])
		word := le.Uint64(words[i*8:])
		if operand != nil {
			word = bits.ReverseBytes64(operand(word)) // it goes out big-endian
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
	effect := t.Effect()
	m := rc.Message{Operation: effect.message, Length: t.Size, HasImmediate: effect.Opcode.Is(roce.HasImmediate)}
	for i, slot := range r.Keys {
		m.Addr = t.Addr + uint64(slot)*uint64(t.Size)
		m.Word = le.Uint64(r.Data[i*8:])
		m.Immediate = uint32(m.Word)
		w.queue.Post(&m)
	}
}
