// Package crc owns the arithmetic of the IEEE CRC-32 that hash/crc32 does not
// offer: steps of one word, and the tables and constants that use the CRC's
// linearity to fold a field in at any distance from the end of a message.
//
// A state is the bare shift register, without the inversions at start and end.
package crc

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/rocegen/rocegen/internal/simd"
)

// Table32 is a map of four bytes, taken little-endian, to a state. The map is
// linear (or affine, with the constant in the first row).
type Table32 [4][256]uint32

// Table64 is Table32 for eight bytes.
type Table64 [2]Table32

// Of applies the map.
func (t *Table32) Of(v uint32) uint32 {
	return t[0][uint8(v)] ^ t[1][uint8(v>>8)] ^ t[2][uint8(v>>16)] ^ t[3][v>>24]
}

// NewTable32 tabulates the affine function f.
func NewTable32(f func(uint32) uint32) *Table32 {
	t := new(Table32)
	constant := f(0)
	t[0][0] = constant
	for row := range t {
		for bit := range 8 {
			step := f(1<<(8*row+bit)) ^ constant
			for low := range 1 << bit {
				t[row][1<<bit|low] = t[row][low] ^ step
			}
		}
	}
	return t
}

// NewTable64 tabulates the linear function f.
func NewTable64(f func(uint64) uint32) *Table64 {
	return &Table64{
		*NewTable32(func(v uint32) uint32 { return f(uint64(v)) }),
		*NewTable32(func(v uint32) uint32 { return f(uint64(v) << 32) }),
	}
}

// Slicing maps a word to the state that it leaves in an empty register. Its
// second half does the same for four bytes.
var Slicing = *NewTable64(func(v uint64) uint32 {
	return ^crc32.Update(^uint32(0), crc32.IEEETable, binary.LittleEndian.AppendUint64(nil, v))
})

// Word returns the state after eight more bytes, taken little-endian.
func Word(state uint32, word uint64) uint32 {
	return Slicing[0].Of(uint32(word)^state) ^ Slicing[1].Of(uint32(word>>32))
}

// Short returns the state after b. Unlike hash/crc32 it lets b stay on the
// stack, and it is the quicker of the two for a few words.
func Short(state uint32, b []byte) uint32 {
	for ; len(b) >= 8; b = b[8:] {
		state = Word(state, binary.LittleEndian.Uint64(b))
	}
	if len(b) >= 4 {
		state = Slicing[1].Of(binary.LittleEndian.Uint32(b) ^ state)
		b = b[4:]
	}
	for _, c := range b {
		state = Slicing[1][3][uint8(state)^c] ^ state>>8
	}
	return state
}

var folding = func() (f simd.Folding) {
	for blocks := 1; blocks < len(f.By); blocks++ {
		f.By[blocks] = [2]uint64{uint64(Multiplier(16 * blocks)), uint64(Multiplier(16*blocks - 8))}
	}
	for rest := range f.LastBy {
		f.LastBy[rest] = [2]uint64{uint64(Multiplier(rest + 8)), uint64(Multiplier(rest))}
	}
	return f
}()

// Masks are ORed with the first 56 bytes of a message.
type Masks = simd.Masks

var noMasks Masks

// Update returns the state after b, of any length.
func Update(state uint32, b []byte) uint32 {
	const libraryFrom = 64 // where hash/crc32 is faster than Short
	if state, done := folding.Masked(state, b, &noMasks); done {
		return state
	}
	if len(b) < libraryFrom {
		return Short(state, b)
	}
	return ^crc32.Update(^state, crc32.IEEETable, b)
}

// Masked is Update with masks, which must lie within the whole words of b.
func Masked(state uint32, b []byte, masks *Masks) uint32 {
	if state, done := folding.Masked(state, b, masks); done {
		return state
	}
	masked := min(simd.MaskedLen, len(b)&^7)
	for at := 0; at < masked; at += 8 {
		state = Word(state, binary.LittleEndian.Uint64(b[at:])|binary.LittleEndian.Uint64(masks[at:]))
	}
	return Update(state, b[masked:])
}

// Copy is Update, and in the same pass copies the bytes.
func Copy(state uint32, to, from []byte) uint32 {
	if state, done := folding.Copy(state, to, from); done {
		return state
	}
	copy(to[:len(from)], from)
	return Update(state, from)
}

// Skip returns the state after n zero bytes.
func Skip(state uint32, n int) uint32 {
	for ; n >= 8; n -= 8 {
		state = Slicing[0].Of(state)
	}
	return Short(state, make([]byte, 8)[:n])
}

// Multiplier returns the constant k for a word that is followed by n more
// bytes. The 96-bit carry-less product of the word and k, fed to an empty
// register as eight bytes with the last four XORed onto the result, gives the
// word's share of the final state. Products may be XORed together first.
func Multiplier(n int) uint32 {
	const xToThe31 = 1 // the register is reflected
	return Skip(xToThe31, n)
}
