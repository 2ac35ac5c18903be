package dta

import (
	"math"
	"slices"

	"github.com/rocegen/rocegen/internal/rc"
	"github.com/rocegen/rocegen/internal/stamp"
	"github.com/rocegen/rocegen/roce"
)

// A Key-Increment slot is a counter in the collector's byte order, taken here to
// be little-endian. A report is one FETCH_ADD for each copy, placed as those of
// Key-Write are, which makes the store a count-min sketch.
const counterLen = 8

type keyIncrementKind struct{}

func init() { define(KeyIncrement, &keyIncrementKind{}) }

func (*keyIncrementKind) traits() Traits {
	return Traits{
		Name: "keyincrement", Port: 1335, Redundancy: 2, Sums: true, ReportsRedundancy: true, ConstantSample: true,
	}
}

func (*keyIncrementKind) geometry() geometry {
	return geometry{slotLen: counterLen, width: counterLen, operation: OpFetchAdd}
}

func (*keyIncrementKind) newWriter(t Target, q *rc.Requester) Writer {
	return &keyedWriter{target: t, queue: q, shape: addShape, fill: fillIncrements}
}

func (*keyIncrementKind) cost(t *Target, _ roce.MTU) (frames, bytes float64) { return costOfCopies(t) }

func (*keyIncrementKind) place(h Hash, key uint32, n int) uint32 {
	return h.place(key, firstCopy(Checksum(key)), n)
}

func (*keyIncrementKind) query(mem []byte, l *Layout, q *Query, a *Answer) {
	a.Value, a.Found = QueryKeyIncrement(mem, l, a.Key, q.Redundancy)
}

// sample gives every report the amount 1.
func (*keyIncrementKind) sample(_ *Layout, data []byte, _, _ uint64) {
	for amount := range slices.Chunk(data, counterLen) {
		be.PutUint64(amount, 1)
	}
}

func fillIncrements(records []byte, t *Target, copies int, keys []uint32, data []byte) {
	const recordLen = stamp.RecordBody + counterLen
	vector := t.keyed(copies, counterLen)
	for done := vector.Increments(records, keys, data); done < len(keys); done += placeBatch {
		var buffer [placeBatch]placed
		some := keys[done:min(len(keys), done+placeBatch)]
		amounts := data[done*counterLen:]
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
