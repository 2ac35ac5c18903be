package stamp

import (
	"math/bits"
	"sync"

	"github.com/rocegen/rocegen/internal/crc"
	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/roce"
)

// shares holds what each variable field of a Shape adds to the ICRC by XOR, which is called the field's share. A
// share depends only on the field's distance from the end of the frame, so all queue pairs use the same tables,
// whatever their addresses.
type shares struct {
	psn   crc.Table32   // of the AckReq and PSN word, as a number
	addr  crc.Table64   // of the record's first word
	first crc.Table64   // of the body's first word; with Repeat, of the repeated one
	rest  []crc.Table64 // of its other words

	immediate *crc.Table32 // of the immediate data as a number, or nil

	products simd.Products // the same, for the SIMD routines that multiply
}

var sharesCache = struct {
	sync.Mutex
	byShape map[Shape]*shares
}{byShape: map[Shape]*shares{}}

func sharesOf(shape Shape) *shares {
	const mostShapes = 256 // each takes 20 KiB or more; a template keeps its own when the cache is cleared
	sharesCache.Lock()
	defer sharesCache.Unlock()
	s := sharesCache.byShape[shape]
	if s == nil {
		if len(sharesCache.byShape) == mostShapes {
			clear(sharesCache.byShape)
		}
		s = newShares(shape)
		sharesCache.byShape[shape] = s
	}
	return s
}

func newShares(shape Shape) *shares {
	size := int(shape.Size)
	afterBody := padLen(size)
	if shape.isAtomic() {
		afterBody = 8
	}
	afterBTH := shape.bodyOffset() - bthLen + size + afterBody
	// The share of a big-endian number of four bytes that so many more follow.
	number := func(after int) *crc.Table32 {
		return crc.NewTable32(func(v uint32) uint32 { return crc.Skip(bits.ReverseBytes32(v), 4+after) })
	}

	s := new(shares)
	s.psn = *number(afterBTH)
	s.products.PSN = &s.psn[0]
	// Where there is no address it has no share, and the body is written over it.
	if shape.hasAddress() {
		s.addr = *crc.NewTable64(func(v uint64) uint32 { return crc.Skip(crc.Word(0, v), afterBTH-8) })
		s.products.Masks[0] = ^uint64(0)
		s.products.Multipliers[0] = uint64(crc.Multiplier(afterBTH - 8))
	}
	if shape.Opcode.Is(roce.HasImmediate) {
		s.immediate = number(size + afterBody)
	}

	// The share of a word that fills the body from one offset to another.
	filling := func(from, to int) crc.Table64 {
		body := make([]byte, to-from)
		return *crc.NewTable64(func(v uint64) uint32 {
			Fill(body, v)
			return crc.Skip(crc.Update(0, body), size-to+afterBody)
		})
	}
	if shape.Repeat {
		s.first = filling(0, size)
	} else {
		s.first = filling(0, min(size, 8))
		for at := 8; at < size; at += 8 {
			s.rest = append(s.rest, filling(at, min(size, at+8)))
		}
	}

	for i := range (size + 7) / 8 {
		word := 1 + i
		if shape.Repeat {
			word = 1
		}
		rest := size - 8*i
		s.products.Masks[word] |= ^uint64(0) >> (8 * max(0, 8-rest))
		s.products.Multipliers[word] ^= wordMultiplier(rest + afterBody)
	}
	return s
}

// wordMultiplier returns the multiplier for a word that starts toEnd bytes
// before the ICRC. When that is only 4 the word's upper half is masked off, and
// the multiplier is x^-1 modulo the polynomial.
func wordMultiplier(toEnd int) uint64 {
	const inverseOfX = 0xdb710641
	if toEnd < 8 {
		return inverseOfX
	}
	return uint64(crc.Multiplier(toEnd - 8))
}
