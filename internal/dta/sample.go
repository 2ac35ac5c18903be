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
	const short = 64
	for ; width <= short && len(b) >= short; b = b[width:] {
		twice := bits.ReverseBytes64(uint64(first)<<32 | uint64(first))
		if putFour(b, twice); width > short/2 {
			putFour(b[short/2:], twice)
		}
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

func putFour(b []byte, word uint64) {
	four := (*[32]byte)(b)
	le.PutUint64(four[:], word)
	le.PutUint64(four[8:], word)
	le.PutUint64(four[16:], word)
	le.PutUint64(four[24:], word)
}
