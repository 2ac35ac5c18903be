package record

import (
	"slices"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/simd"
)

// Records are made a field at a time: a copy of a template has all that they share, and one short loop
// for each other field patches the whole batch.

// compile sorts the fields by how they are made.
func (f *Format) compile() {
	f.template = make([]byte, f.Len)
	for _, field := range f.Fields {
		copy(f.template[field.Offset:], field.constant)
		switch field.Source {
		case Seq, Slot, Lap, Key, Column:
			f.varying = append(f.varying, field)
		case Random:
			f.varying = append(f.varying, field.draws()...)
		case CRC32:
			f.checksums = append(f.checksums, checksum{field, crc.NewSealer(field.Offset)})
		}
		if field.Source >= Constant && field.Source <= Lap || field.Source == CRC32 || field.span != 0 {
			f.checked = append(f.checked, field)
		}
	}
	f.compileRuns()
}

// draws divides random bytes into numbers.
func (f *Field) draws() (numbers []Field) {
	if !f.Bytes {
		return []Field{*f}
	}
	for at := 0; at < f.Len; at += numbers[len(numbers)-1].Len {
		number := Field{Type: Type{Len: 8}, Offset: f.Offset + at, Source: Random}
		if f.Len-at < 8 {
			number.Len = 1
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// Batch is some reports that are to become records.
type Batch struct {
	// Seq is the number of the first record.
	Seq  uint64
	Keys []uint32
	// Data has Width bytes for each report: its number, little-endian, and then its columns as they are stored.
	Data  []byte
	Width int
}

// NumberLen is the length of a report's number in Batch.Data.
const NumberLen = 8

// atOnce is how many records are patched together, so that they stay in the first-level cache.
const atOnce = 128

// Encoder makes the records of one ring or table. One goroutine at a time may use it.
type Encoder struct {
	// Seed decides the Random fields.
	Seed uint64

	format *Format
	// template is the format's for a long record, as a thousand queue pairs cannot each have a copy. Else it is
	// a copy that also has the alike fields, which are the same in all records of a batch.
	template    []byte
	alike       []Field
	now, sender uint64
	ring        Ring
	values      [atOnce]uint64
}

// longRecord is the length above which a record is copied by a call.
const longRecord = 256

// NewEncoder returns the encoder of a sender with that number, for a ring that has its slots.
func NewEncoder(f *Format, r *Ring, sender uint64) *Encoder {
	e := &Encoder{format: f, template: f.template, ring: *r, sender: sender}
	for _, field := range f.Fields {
		if field.Source == Sender || field.Source == Now {
			e.alike = append(e.alike, field)
		}
	}
	if f.Len <= longRecord {
		e.template = slices.Clone(f.template)
	}
	e.SetNow(0)
	return e
}

// SetNow sets the time of the records that follow.
func (e *Encoder) SetNow(nanoseconds uint64) {
	if e.now = nanoseconds; e.format.Len <= longRecord {
		e.putAlike(e.template)
	}
}

func (e *Encoder) putAlike(record []byte) {
	for i := range e.alike {
		field, value := &e.alike[i], e.now
		if field.Source == Sender {
			value = e.sender
		}
		field.Put(record[field.Offset:], value)
	}
}

// Encode writes a record for each report, stride bytes apart, but for the checksums.
func (e *Encoder) Encode(to []byte, stride int, b *Batch) {
	for first := 0; first < len(b.Keys); first += atOnce {
		values := e.values[:min(atOnce, len(b.Keys)-first)]
		records := to[first*stride:]
		copyAll(records, stride, len(values), e.template)
		for i := 0; i < len(values) && e.format.Len > longRecord; i++ {
			e.putAlike(records[i*stride:])
		}
		for i := range e.format.varying {
			field := &e.format.varying[i]
			switch to := records[field.Offset:]; {
			case field.Source == Column:
				for i := range values {
					copy(to[i*stride:][:field.Len], b.Data[(first+i)*b.Width+NumberLen+field.ColumnAt:])
				}
			case field.Source == Key && field.Len == 4 && !e.ring.Table: // the two usual fields take one pass
				putKeys(to, stride, b.Keys[first:][:len(values)], field.BigEndian)
			case field.Source == Seq && field.Type == Type{Len: 8}:
				putCount(to, stride, len(values), b.Seq+uint64(first)+field.add)
			default:
				e.compute(values, field, b, first)
				field.putAll(to, stride, values)
			}
		}
	}
}

// Immediate returns the immediate data of a message. It starts with the batch, and with that record.
func (e *Encoder) Immediate(b *Batch, record []byte) uint32 {
	switch field := &e.format.Immediate; field.Source {
	case Constant:
		return be.Uint32(field.constant)
	case Now:
		return uint32(e.now)
	case Sender:
		return uint32(e.sender)
	case Column:
		return be.Uint32(b.Data[NumberLen+field.ColumnAt:])
	case CRC32:
		return crc.Sum(record[:e.format.Len])
	default:
		e.compute(e.values[:1], field, b, 0)
		return uint32(e.values[0])
	}
}

// compute works out a field's values for the reports from the index first on.
func (e *Encoder) compute(values []uint64, field *Field, b *Batch, first int) {
	seq := b.Seq + uint64(first)
	keys := b.Keys[first:][:len(values)]
	switch source := field.Source; {
	case source == Seq:
		seq += field.add
		for i := range values {
			values[i] = seq + uint64(i)
		}
	case source == Random:
		seed := simd.SplitMix(e.Seed, 1<<63+uint64(field.Offset))
		draw(values, b.Data[first*b.Width:], b.Width, &simd.Spread{Seed: seed, Low: field.add, Span: field.span})
	case source == Key && e.ring.Table: // the keys have become slots, and lie behind the columns
		for i := range values {
			values[i] = uint64(le.Uint32(b.Data[(first+i+1)*b.Width-KeyLen:]))
		}
	case source == Key:
		for i, key := range keys {
			values[i] = uint64(key)
		}
	case source == Slot && e.ring.Table:
		for i, slot := range keys {
			values[i] = uint64(slot) + field.add
		}
	default:
		lap, slot := seq/e.ring.Slots, seq%e.ring.Slots
		for i := range values {
			if values[i] = slot + field.add; source == Lap {
				values[i] = lap + field.add
			}
			if slot++; slot == e.ring.Slots {
				lap, slot = lap+1, 0
			}
		}
	}
}

// KeyLen is the length of the key that ends the Batch.Data of a table's report.
const KeyLen = 4

// draw follows the formula in docs/formats.md.
func draw(values []uint64, numbers []byte, width int, formula *simd.Spread) {
	done := 0
	if width == NumberLen {
		done = formula.Draw(values, numbers)
	}
	for i := done; i < len(values); i++ {
		values[i] = formula.Of(le.Uint64(numbers[i*width:]))
	}
}
