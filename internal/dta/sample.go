package dta

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/simd"
)

// Sample fills data with that of the generated reports first, first+step and so
// on, Width bytes each. Only lists take a step other than 1.
func (l *Layout) Sample(data []byte, first, step uint64) {
	primitives[l.Primitive].kind.sample(l, data, first, step)
}

// countBigEndian fills b with 4-byte numbers, step apart.
func countBigEndian(b []byte, first, step uint32) {
	done := simd.CountBigEndian(b, first, step)
	b = b[4*done:]
	first += uint32(done) * step
	for ; len(b) >= 16; b = b[16:] {
		be.PutUint32(b, first)
		be.PutUint32(b[4:], first+step)
		be.PutUint32(b[8:], first+2*step)
		be.PutUint32(b[12:], first+3*step)
		first += 4 * step
	}
	for ; len(b) >= 4; b = b[4:] {
		be.PutUint32(b, first)
		first += step
	}
}

// repeatBigEndian fills b with entries of a width, each of which repeats a 4-byte number.
// The numbers are step apart.
func repeatBigEndian(b []byte, width int, first, step uint32) {
	if width == valueLen {
		countBigEndian(b, first, step)
		return
	}
	// Writing more than a short entry saves a loop, and the next entry covers what is too much.
	const short = 32
	for ; width <= short && len(b) >= short; b = b[width:] {
		twice := bits.ReverseBytes64(uint64(first)<<32 | uint64(first))
		le.PutUint64(b, twice)
		le.PutUint64(b[8:], twice)
		le.PutUint64(b[16:], twice)
		le.PutUint64(b[24:], twice)
		first += step
	}
	var words [64][8]byte
	for len(b) >= width {
		n := min(len(words), len(b)/width)
		for i := range words[:n] {
			be.PutUint64(words[i][:], uint64(first)<<32|uint64(first))
			first += step
		}
		simd.Fill(b, width, width, unsafe.Slice(&words[0][0], 8*n), 8, n)
		b = b[n*width:]
	}
}
