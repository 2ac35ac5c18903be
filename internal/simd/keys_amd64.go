package simd

import (
	"sync/atomic"
	"unsafe"
)

// Draw writes the first keys for a counter that starts at first.
func (d *Drawing) Draw(keys []uint32, first uint32) (done int) {
	done = eights(len(keys))
	if done > 0 {
		draw(d, &keys[0], done, first)
	}
	return done
}

// Draw writes the values for the first numbers, which are little-endian and have 8 bytes each.
func (s *Spread) Draw(values []uint64, numbers []byte) (done int) {
	done = eights(len(values))
	if done == 0 || s.Span >= 1<<32 {
		return 0
	}
	splitMix(s, &values[0], &numbers[:8*done][0], done)
	return done
}

//go:noescape
func splitMix(job *Spread, values *uint64, numbers *byte, n int)

// setBits lists the set bits of each byte, lowest first.
var setBits = func() (table [256][8]uint8) {
	for mask := range table {
		list := table[mask][:0]
		for bit := range uint8(8) {
			if mask>>bit&1 != 0 {
				list = append(list, bit)
			}
		}
	}
	return table
}()

// Pick looks at the first keys, and writes the indices of those in the range.
func (r Range) Pick(picks, keys []uint32) (done, picked int) {
	done = eights(len(keys))
	if done > 0 {
		picked = pick(&picks[:done+PickSlack][0], &keys[0], done, &setBits, r.Factor, r.Low, r.Last)
	}
	return done, picked
}

// Prefetch hints that mem will be used where some records say. Each starts with a
// big-endian address, and base is that of mem[0]. An address outside does no harm.
// It fills the second-level cache, which has room for more misses at once than the first.
func Prefetch(mem []byte, base uint64, records []byte, stride int) {
	if n := len(records) / stride; vectors && n > 0 {
		prefetchFar(&records[0], n, stride, uintptr(unsafe.Pointer(unsafe.SliceData(mem)))-uintptr(base))
	}
}

// Prefetch asks for the lines in the first-level cache, as most are in the second already.
func (l Lines) Prefetch() {
	const addressLen = 8
	if vectors && len(l) > 0 {
		prefetchNear(&l[0], len(l)/addressLen, addressLen, 0)
	}
}

// PrefetchForReading asks for the lines of b.
func PrefetchForReading(b []byte) {
	if vectors && len(b) > 0 {
		prefetchForReading(&b[0], len(b))
	}
}

// StoreRelease stores a word so that all earlier stores are seen before it. Unlike Store, it does not wait for them.
// The compiler keeps stores in order, as amd64 does.
//
//go:norace
func StoreRelease(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }

//go:noescape
func prefetchForReading(b *byte, n int)

//go:noescape
func draw(job *Drawing, keys *uint32, n int, first uint32)

//go:noescape
func pick(picks, keys *uint32, n int, table *[256][8]uint8, factor, low, last uint32) int

//go:noescape
func prefetchNear(records *byte, n, stride int, offset uintptr)

//go:noescape
func prefetchFar(records *byte, n, stride int, offset uintptr)
