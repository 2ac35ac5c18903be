package dta

import (
	"math"

	"github.com/rocegen/rocegen/internal/stamp"
)

// A Key-Increment slot is a counter in the collector's byte order, taken here to
// be little-endian. A report is one FETCH_ADD for each copy, placed as those of
// Key-Write are, which makes the store a count-min sketch.
const counterLen = 8

func fillIncrements(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	const recordLen = stamp.RecordBody + counterLen
	vector := t.keyed(copies)
	for done := vector.Increments(records, keys, data); done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		some, amounts := keys[done:min(len(keys), done+placeBatch)], data[done*counterLen:]
		batch := buffer[:len(some)]
		for i, key := range some {
			batch[i] = placed{key, firstCopy(Checksum(key)), le.Uint64(amounts[i*counterLen:])}
		}
		placeCopies(records[done*copies*recordLen:], recordLen, t, copies, batch)
	}
}

// QueryKeyIncrement returns the least of the key's counters, which is never
// below its true sum. A key with a counter of 0 is not found.
func QueryKeyIncrement(mem []byte, l *Layout, key uint32, copies int) (sum uint64, found bool) {
	sum = math.MaxUint64
	first := firstCopy(Checksum(key))
	for n := range copies {
		sum = min(sum, le.Uint64(l.slot(mem, l.Hash.place(key, first, n))))
	}
	return sum, sum != 0
}
