package workload

import (
	"unsafe"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// count fills keys with consecutive numbers.
func count(keys []uint32, first uint32) {
	done := simd.Count(keys, first)
	keys = keys[done:]
	first += uint32(done)
	for len(keys) >= 4 {
		keys[0] = first
		keys[1] = first + 1
		keys[2] = first + 2
		keys[3] = first + 3
		keys = keys[4:]
		first += 4
	}
	for i := range keys {
		keys[i] = first + uint32(i)
	}
}

// countPaths writes consecutive numbers, each five times, while five more fit.
func countPaths(keys []uint32, first uint32) {
	done := simd.CountPaths(keys, first)
	keys = keys[done:]
	for key := first + uint32(done/dta.Hops); len(keys) >= dta.Hops; key++ {
		keys[0] = key
		keys[1] = key
		keys[2] = key
		keys[3] = key
		keys[4] = key
		keys = keys[dta.Hops:]
	}
}

// repeatForHops writes each path's key once for every hop.
func repeatForHops(keys, paths []uint32) {
	keys = keys[:len(paths)*dta.Hops]
	for i, key := range paths {
		repeatKey(unsafe.Add(unsafe.Pointer(unsafe.SliceData(keys)), 4*dta.Hops*i), key)
	}
}

func repeatKey(keys unsafe.Pointer, key uint32) {
	twice := uint64(key)<<32 | uint64(key)
	*(*uint64)(keys), *(*uint64)(unsafe.Add(keys, 8)), *(*uint32)(unsafe.Add(keys, 16)) = twice, twice, key
}
