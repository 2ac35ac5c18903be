package dta

import (
	"bytes"

	"github.com/rocegen/rocegen/roce"
)

// A Key-Write slot is the key's checksum, little-endian, and then the data as it
// was reported. A report writes one slot for each copy.
const checksumLen = 4

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	base, mask, hash := t.Addr, uint32(t.Slots-1), t.Hash
	size, slotLen, recordLen := t.Size, uint64(t.SlotLen()), writeShape(t.SlotLen()).RecordLen()
	for i, key := range keys {
		checksum, value := Checksum(key), data[i*size:][:size]
		first, word := firstCopy(checksum), uint64(checksum)|uint64(le.Uint32(value))<<32
		for n := range copies {
			record := records[:recordLen]
			be.PutUint64(record, base+uint64(hash.place(key, first, n)&mask)*slotLen)
			le.PutUint64(record[roce.RecordBody:], word)
			for at := 4; at < size; at += 8 {
				le.PutUint64(record[roce.RecordBody+checksumLen+at:], le.Uint64(value[at:]))
			}
			records = records[recordLen:]
		}
	}
}

// QueryKeyWrite returns the most frequent data among the key's copies whose
// checksum matches; of equally frequent ones, that of the lowest copy. The
// result points into mem.
func QueryKeyWrite(mem []byte, l *Layout, key uint32, copies int) (data []byte, found bool) {
	var matches [MaxCopies][]byte
	checksum, count := Checksum(key), 0
	first := firstCopy(checksum)
	for n := range copies {
		slot := l.slot(mem, l.Hash.place(key, first, n))
		if le.Uint32(slot) == checksum && (checksum != 0 || !allZero(slot)) {
			matches[count] = slot[checksumLen:]
			count++
		}
	}
	best := 0
	for i := 0; count-i > best; i++ {
		votes := 1
		for _, other := range matches[i+1 : count] {
			if bytes.Equal(other, matches[i]) {
				votes++
			}
		}
		if votes > best {
			data, best = matches[i], votes
		}
	}
	return data, count > 0
}

func allZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
