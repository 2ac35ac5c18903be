package dta

import "github.com/rocegen/rocegen/internal/simd"

// Sample fills data with that of the generated reports first, first+step and so
// on, Width bytes each. Only lists take a step other than 1.
func (l *Layout) Sample(data []byte, first, step uint64) {
	primitives[l.Primitive].sample(data, l.Width(), first, step)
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
