package record

import (
	"bytes"

	"github.com/rocegen/rocegen/internal/crc"
)

// Check returns the first field that cannot be that of record seq of a ring with so many slots, or nil.
// It knows constants, counters, checksums and the ranges of random numbers.
func (f *Format) Check(record []byte, seq, slots uint64) *Field {
	for i := range f.checked {
		field := &f.checked[i]
		b := record[field.Offset:]
		var right bool
		switch field.Source {
		case Constant:
			right = bytes.Equal(b[:field.Len], field.constant)
		case Seq:
			right = field.Get(b) == (seq+field.add)&field.Max()
		case Slot:
			right = field.Get(b) == (seq%slots+field.add)&field.Max()
		case Lap:
			right = field.Get(b) == (seq/slots+field.add)&field.Max()
		case Random:
			right = field.Get(b)-field.add < field.span
		case CRC32:
			right = field.sealed(record)
		}
		if !right {
			return field
		}
	}
	return nil
}

// CheckAll reports whether Check passes each of n records, which lie stride bytes apart and do not
// cross the ring's end. It takes a field at a time, which is much faster.
func (f *Format) CheckAll(records []byte, stride, n int, seq, slots uint64) bool {
	for first := 0; first < n; first += atOnce {
		some, count, seq := records[first*stride:], min(atOnce, n-first), seq+uint64(first)
		fields := f.checked
		if f.runSums != nil && stride == f.Len {
			if fields = fields[:len(fields)-1]; crc.Sum(some[:count*stride]) != f.runSums[count] {
				return false
			}
		}
		for i := range fields {
			if !fields[i].checkAll(some, stride, count, seq, slots) {
				return false
			}
		}
	}
	return true
}

func (f *Field) checkAll(records []byte, stride, n int, seq, slots uint64) bool {
	switch fields := records[f.Offset:]; {
	case f.Source == Seq:
		return f.allWithin(fields, stride, n, seq+f.add, 1, 1)
	case f.Source == Slot:
		return f.allWithin(fields, stride, n, seq%slots+f.add, 1, 1)
	case f.Source == Lap:
		return f.allWithin(fields, stride, n, seq/slots+f.add, 0, 1)
	case f.Source == Random:
		return f.allWithin(fields, stride, n, f.add, 0, f.span)
	case f.Source == Constant && !f.Bytes:
		return f.allWithin(fields, stride, n, f.Get(f.constant), 0, 1)
	}
	for i := range n {
		if record := records[i*stride:]; f.Source == CRC32 && !f.sealed(record) ||
			f.Source == Constant && !bytes.Equal(record[f.Offset:][:f.Len], f.constant) {
			return false
		}
	}
	return true
}

// sealed reports whether a record has the right checksum in the field.
func (f *Field) sealed(record []byte) bool {
	return f.Get(record[f.Offset:]) == uint64(crc.Sum(record[:f.Offset]))
}

// CopyTimed copies the bytes of a record that depend on when it was made.
func (f *Format) CopyTimed(to, from []byte) {
	timed := false
	for i := range f.Fields {
		field := &f.Fields[i]
		timed = timed || field.Source == Now
		if field.Source == Now || field.Source == CRC32 && timed {
			copy(to[field.Offset:][:field.Len], from[field.Offset:])
		}
	}
}
