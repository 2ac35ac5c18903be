package simd

import "golang.org/x/sys/cpu"

// Cells returns how many bytes precede the first quote, LF or CR, and how many delimiters are among them. It
// puts their places in ends, but for the last CellsSlack elements, whose values mean nothing.
func Cells(b []byte, delimiter byte, ends []uint16) (length, delimiters int, done bool) {
	if !vectors || !cpu.X86.HasBMI1 || len(b) < 64 || len(ends) < CellsSlack {
		return 0, 0, false
	}
	if doublings == 2 && cpu.X86.HasAVX512VBMI2 {
		length, delimiters = compressCells(&b[0], len(b)&^63, delimiter, &ends[0], len(ends)-CellsSlack)
		if length >= 0 {
			return length, delimiters, true
		}
	}
	length, delimiters = cells(&b[0], len(b)&^63, delimiter, &ends[0], len(ends)-CellsSlack)
	return length, delimiters, length >= 0
}

//go:noescape
func compressCells(b *byte, n int, delimiter byte, ends *uint16, wanted int) (length, delimiters int)

//go:noescape
func cells(b *byte, n int, delimiter byte, ends *uint16, wanted int) (length, delimiters int)

// Addresses reads two IPv4 addresses without padding, each from the start of some text and of a length below 16.
// It returns their eight bytes, little-endian.
func Addresses(first, second *[16]byte, firstLen, secondLen int) (both uint64, done bool) {
	if !vectors {
		return 0, false
	}
	return addresses(&first[0], &second[0], 1<<(firstLen&15)|1<<16<<(secondLen&15), shapes)
}

// addressShapes has the 81 ways in which an address's octets have one to three digits.
type addressShapes struct {
	// masks has a bit for the place behind each octet.
	masks [256]uint32
	// shuffles has for each octet the places of its digits, the lowest first, and then its least value. The
	// top bit marks what is no place.
	shuffles [256][4][4]uint8
}

var shapes = func() *addressShapes {
	const none, factor = 0x80, 0xa0eadcd // found by trying: it gives each mask another index
	all := new(addressShapes)
	for shape := range 81 {
		var mask uint32
		var shuffle [4][4]uint8
		for octet, at := 0, 0; octet < 4; octet, shape = octet+1, shape/3 {
			digits := 1 + shape%3
			shuffle[octet] = [4]uint8{none, none, none, none | [...]uint8{1: 0, 2: 10, 3: 100}[digits]}
			for i := range digits {
				shuffle[octet][i] = uint8(at + digits - 1 - i)
			}
			mask |= 1 << (at + digits)
			at += digits + 1
		}
		all.masks[mask*factor>>24], all.shuffles[mask*factor>>24] = mask, shuffle
	}
	return all
}()

//go:noescape
func addresses(first, second *byte, ends uint32, shapes *addressShapes) (both uint64, ok bool)
