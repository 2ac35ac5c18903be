package simd

import "math/bits"

// A fold starts with four vectors, which at one lane are so many bytes.
const leastFold = 64

// foldDoublings returns those of the widest fold for so many bytes.
func foldDoublings(n int) int { return min(doublings, bits.Len(uint(n/leastFold))-1) }

// Masked returns the state of a CRC after bytes of which the first are ORed with masks, if it can.
func (f *Folding) Masked(state uint32, b []byte, masks *Masks) (_ uint32, done bool) {
	const least = 16
	if !vectors || len(b) < least {
		return state, false
	}
	// Calls through a table would move the slices to the heap.
	switch d := foldDoublings(len(b)); {
	case len(b) <= len(masks):
		return foldShort(f, &masks[0], &b[0], len(b), state), true
	case d == 0:
		return fold1(f, &masks[0], &b[0], len(b), state), true
	case d == 1:
		return fold2(f, &masks[0], &b[0], len(b), state), true
	}
	return fold4(f, &masks[0], &b[0], len(b), state), true
}

// Copy copies bytes and returns the state of a CRC after them, if it can.
func (f *Folding) Copy(state uint32, to, from []byte) (_ uint32, done bool) {
	if !vectors || len(from) < leastFold {
		return state, false
	}
	_ = to[len(from)-1]
	switch foldDoublings(len(from)) {
	case 0:
		return copyFold1(f, &to[0], &from[0], len(from), state), true
	case 1:
		return copyFold2(f, &to[0], &from[0], len(from), state), true
	}
	return copyFold4(f, &to[0], &from[0], len(from), state), true
}

//go:noescape
func foldShort(job *Folding, masks, from *byte, n int, state uint32) uint32

//go:noescape
func fold1(job *Folding, masks, from *byte, n int, state uint32) uint32

//go:noescape
func fold2(job *Folding, masks, from *byte, n int, state uint32) uint32

//go:noescape
func fold4(job *Folding, masks, from *byte, n int, state uint32) uint32

//go:noescape
func copyFold1(job *Folding, to, from *byte, n int, state uint32) uint32

//go:noescape
func copyFold2(job *Folding, to, from *byte, n int, state uint32) uint32

//go:noescape
func copyFold4(job *Folding, to, from *byte, n int, state uint32) uint32
