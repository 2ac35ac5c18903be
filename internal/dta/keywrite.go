package dta

import (
	"bytes"

	"github.com/rocegen/rocegen/internal/stamp"
)

// A Key-Write slot is the key's checksum, little-endian, and then the data as it
// was reported. A report writes one slot for each copy.
const checksumLen = 4

func fillKeyWrites(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	size, recordLen := t.Size, writeShape(t.SlotLen()).RecordLen()
	done := 0
	if size == 4 {
		vector := t.keyed(copies)
		done = vector.KeyWrites(records, keys, data)
	}
	for ; done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		batch := buffer[:min(len(keys)-done, placeBatch)]
		hashKeyWrites(batch, keys[done:], data[done*size:], size)
		placeCopies(records[done*copies*recordLen:], recordLen, t, copies, batch)
	}
	for ; size > 4 && len(data) >= size; data = data[size:] { // the rest of longer data
		for range copies {
			if rest := records[stamp.RecordBody+8:]; size == 12 {
				*(*[8]byte)(rest) = [8]byte(data[4:])
			} else {
				*(*[24]byte)(rest) = [24]byte(data[4:])
			}
			records = records[recordLen:]
		}
	}
}

//go:noinline
func hashKeyWrites(batch []placed, keys []uint32, data []byte, size int) {
	at := 0
	for i, key := range keys[:len(batch)] {
		p, checksum := &batch[i], Checksum(key)
		p.key, p.first, p.word = key, firstCopy(checksum), uint64(checksum)|uint64(le.Uint32(data[at:at+4:at+4]))<<32
		at += size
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
