package dta

import (
	"bytes"
	"unsafe"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A Key-Write slot is the key's checksum, little-endian, then the data as it was
// reported, and zeros up to a power of two. A report writes one slot for each copy.
const checksumLen = 4

// MaxData is the length of the longest data of any report.
const MaxData = maxSlotLen - checksumLen

// KeyWriteSizes lists the lengths of Key-Write data that DTA's switch knows.
var KeyWriteSizes = []int{4, 12, 28}

type keyWriteKind struct{}

func init() { define(KeyWrite, &keyWriteKind{}) }

func (*keyWriteKind) traits() Traits {
	return Traits{
		Name: "keywrite", Port: 1337, Redundancy: 2, ReportsRedundancy: true,
		DefaultSize: 4, MaxSize: MaxData, SwitchSizes: KeyWriteSizes,
	}
}

func (*keyWriteKind) geometry() geometry { return geometry{slotLen: checksumLen} }

func (*keyWriteKind) newWriter(t Target, q *rc.Requester) Writer {
	return &keyedWriter{target: t, queue: q, shape: writeShape(t.SlotLen()), fill: fillKeyWrites}
}

func (*keyWriteKind) cost(t *Target, _ roce.MTU) (frames, bytes float64) { return costOfCopies(t) }

func (*keyWriteKind) place(h Hash, key uint32, n int) uint32 {
	return h.place(key, firstCopy(Checksum(key)), n)
}

func (*keyWriteKind) query(mem []byte, l *Layout, q *Query, a *Answer) {
	a.Data, a.Found = QueryKeyWrite(mem, l, a.Key, q)
	if len(a.Data) == valueLen {
		a.Value = uint64(be.Uint32(a.Data))
	}
}

// sample gives report i the number i as 4 big-endian bytes, repeated.
func (*keyWriteKind) sample(l *Layout, data []byte, first, _ uint64) {
	repeatBigEndian(data, l.Width(), uint32(first), 1)
}

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	size, slotLen := t.Width(), t.SlotLen()
	recordLen := writeShape(slotLen).RecordLen()
	vector := t.keyed(copies, slotLen)
	for done := vector.KeyWrites(records, keys, data); done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		batch := buffer[:min(len(keys)-done, placeBatch)]
		hashKeyWrites(batch, keys[done:], data[done*size:], size)
		placeCopies(records[done*copies*recordLen:], recordLen, t, copies, batch)
	}
	records, data = records[:len(keys)*copies*recordLen], data[:len(keys)*size]
	for at := stamp.RecordBody; at < min(len(records), copies*recordLen); at += recordLen {
		switch slots := unsafe.Pointer(&records[at]); slotLen {
		case 16:
			spread[[4]byte](slots, copies*recordLen, data, size)
		case 32:
			spread[[8]byte](slots, copies*recordLen, data, size)
		case 64:
			if checksumLen+size < slotLen {
				simd.Fill(records[at+slotLen/2:], copies*recordLen, slotLen/2, make([]byte, 8), 0, len(keys))
			}
			simd.CopyAll(records[at+checksumLen:], copies*recordLen, size, data, size, len(keys))
		}
	}
}

// spread puts each report's data in a slot, with zeros behind. The slots lie stride bytes apart, and the caller
// has checked their bounds. The data fills at least half a slot, so two quarters from each of its ends cover it.
//
//go:noinline
func spread[Quarter [4]byte | [8]byte](slots unsafe.Pointer, stride int, data []byte, size int) {
	var zeros Quarter
	quarter, start := len(zeros), unsafe.Pointer(unsafe.SliceData(data))
	at := func(p unsafe.Pointer, offset int) *Quarter { return (*Quarter)(unsafe.Add(p, offset)) }
	for from, to := 0, 0; from < len(data); from, to = from+size, to+stride {
		report, slot := unsafe.Add(start, from), unsafe.Add(slots, to)
		if checksumLen+size < 4*quarter {
			*at(slot, 2*quarter), *at(slot, 3*quarter) = zeros, zeros
		}
		*at(slot, checksumLen) = *at(report, 0)
		*at(slot, checksumLen+quarter) = *at(report, quarter)
		*at(slot, checksumLen+size-2*quarter) = *at(report, size-2*quarter)
		*at(slot, checksumLen+size-quarter) = *at(report, size-quarter)
	}
}

//go:noinline
func hashKeyWrites(batch []placed, keys []uint32, data []byte, size int) {
	at := 0
	for i, key := range keys[:len(batch)] {
		p := &batch[i]
		checksum := Checksum(key)
		value := le.Uint32(data[at : at+4 : at+4])
		p.key = key
		p.first = firstCopy(checksum)
		p.word = uint64(checksum) | uint64(value)<<32
		at += size
	}
}

// QueryKeyWrite returns the most frequent data among the key's copies whose
// checksum matches; of equally frequent ones, that of the lowest copy.
func QueryKeyWrite(mem []byte, l *Layout, key uint32, q *Query) (data []byte, found bool) {
	var slots [MaxRedundancy]slotCopy
	var matches [MaxRedundancy][]byte
	count := 0
	checksum := Checksum(key)
	first := firstCopy(checksum)
	for n := 0; n < q.Redundancy || count == 0 && n < q.MostRedundancy; n++ {
		slot := slots[n].read(mem, l, q.Seqlocks, l.Hash.place(key, first, n))
		if le.Uint32(slot) == checksum && (checksum != 0 || !allZero(slot)) {
			matches[count] = slot[checksumLen:][:l.Width()]
			count++
		}
	}
	if count == 0 {
		return nil, false
	}
	best := 0
	winner := 0
	for i := 0; count-i > best; i++ {
		votes := 1
		for _, other := range matches[i+1 : count] {
			if bytes.Equal(other, matches[i]) {
				votes++
			}
		}
		if votes > best {
			winner = i
			best = votes
		}
	}
	return append(q.Room[:0], matches[winner]...), true
}

func allZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
