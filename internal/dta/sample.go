package dta

import (
	"math/bits"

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
	// Writing more than an entry saves a loop, and the next entry covers what is too much.
	const most = 32
	done := 0
	for at := 0; width <= most && at+most <= len(b); at += width {
		twice := bits.ReverseBytes64(uint64(first)<<32 | uint64(first))
		entry := (*[most]byte)(b[at : at+most])
		le.PutUint64(entry[:], twice)
		le.PutUint64(entry[8:], twice)
		le.PutUint64(entry[16:], twice)
		le.PutUint64(entry[24:], twice)
		first += step
		done = at + width
	}
	for b = b[done:]; len(b) >= width; b = b[width:] {
		be.PutUint32(b, first)
		twice := uint64(first)<<32 | uint64(first)
		for at := width & valueLen; at < width; at += 8 {
			be.PutUint64(b[at:], twice)
		}
		first += step
	}
}
