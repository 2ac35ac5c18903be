package workload

import (
	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/simd"
)

// count fills keys with consecutive numbers.
func count(keys []uint32, first uint32) {
	done := simd.Count(keys, first)
	for keys, first = keys[done:], first+uint32(done); len(keys) >= 4; keys, first = keys[4:], first+4 {
		keys[0], keys[1], keys[2], keys[3] = first, first+1, first+2, first+3
	}
	for i := range keys {
		keys[i] = first + uint32(i)
	}
}

// countBigEndian fills b with 4-byte numbers, step apart.
func countBigEndian(b []byte, first, step uint32) {
	done := simd.CountBigEndian(b, first, step)
	b, first = b[4*done:], first+uint32(done)*step
	for ; len(b) >= 16; b, first = b[16:], first+4*step {
		be.PutUint32(b, first)
		be.PutUint32(b[4:], first+step)
		be.PutUint32(b[8:], first+2*step)
		be.PutUint32(b[12:], first+3*step)
	}
	for ; len(b) >= 4; b, first = b[4:], first+step {
		be.PutUint32(b, first)
	}
}

// countWords fills b with consecutive 8-byte numbers, little-endian.
func countWords(b []byte, first uint64) {
	for ; len(b) >= 32; b, first = b[32:], first+4 {
		le.PutUint64(b, first)
		le.PutUint64(b[8:], first+1)
		le.PutUint64(b[16:], first+2)
		le.PutUint64(b[24:], first+3)
	}
	for ; len(b) >= 8; b, first = b[8:], first+1 {
		le.PutUint64(b, first)
	}
}

// countPaths writes consecutive numbers, each five times, while five more fit.
func countPaths(keys []uint32, first uint32) {
	done := simd.CountPaths(keys, first)
	for keys, key := keys[done:], first+uint32(done/dta.Hops); len(keys) >= dta.Hops; keys, key = keys[dta.Hops:], key+1 {
		keys[0], keys[1], keys[2], keys[3], keys[4] = key, key, key, key, key
	}
}
