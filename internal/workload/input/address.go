package input

import (
	"encoding/binary"
	"math/bits"

	"github.com/rocegen/rocegen/internal/simd"
)

// These read the usual spellings of an address, and leave all others to package netip. b goes on for
// stepReach bytes after the cell.

// addresses4 reads two IPv4 addresses without padding, and returns their bytes little-endian.
func addresses4(b []byte, first, second span) (both uint64, ok bool) {
	const longest = 15
	firstLen, secondLen := first.to-first.from, second.to-second.from
	if firstLen|secondLen > longest {
		return 0, false
	}
	if both, ok = simd.Addresses((*[16]byte)(b[first.from:]), (*[16]byte)(b[second.from:]), firstLen, secondLen); ok {
		return both, true
	}
	low, isLow := address4(b, first)
	high, isHigh := address4(b, second)
	return uint64(high)<<32 | uint64(low), isLow && isHigh
}

func address4(b []byte, s span) (address uint32, ok bool) {
	n, length := otherNumber((*[3 * wordLen]byte)(b[s.from:]))
	return bits.ReverseBytes32(uint32(n)), length > 0 && length == s.to-s.from && b[s.from+1]|0x20 != 'x'
}

// address6 reads an IPv6 address that has only hexadecimal groups, of which the first is not 0.
func address6(b []byte, s span, to *[16]byte) (ok bool) {
	const each, groups = 0x0101010101010101, 8
	var wrong uint64
	n, gap := 0, -1
	for at := s.from; ; n++ {
		word := binary.LittleEndian.Uint64(b[at:])
		colons := word ^ ':'*each
		digits := min(bits.TrailingZeros64((colons-each)&^colons&(0x80*each))/8, s.to-at)
		if digits == 0 && gap < 0 && n > 0 && at < s.to { // the second colon of two
			if gap, at, n = n, at+1, n-1; at == s.to {
				break
			}
			continue
		}
		if uint(digits-1) >= 4 || n == groups {
			return false
		}
		four := (word<<32 | '0'*each>>32) >> (8 * digits & 63) // with zeros in front
		value := (uint64(hexValues[uint8(four)])-1)<<12 | (uint64(hexValues[uint8(four>>8)])-1)<<8 |
			(uint64(hexValues[uint8(four>>16)])-1)<<4 | (uint64(hexValues[uint8(four>>24)]) - 1)
		wrong |= value >> 16
		binary.BigEndian.PutUint16(to[2*n:], uint16(value))
		if at += digits + 1; at > s.to {
			break
		}
	}
	if n++; gap >= 0 {
		missing := 2 * (groups - n)
		copy(to[2*gap+missing:], to[2*gap:2*n])
		clear(to[2*gap:][:missing])
	}
	return wrong == 0 && gap >= 0 == (n < groups) && to[0]|to[1] != 0
}
