// Package simd owns the assembly of the inner loops, and the choice of which to
// use on this CPU.
//
// Each function does as much of its job as its instructions can and returns how
// much that was, which may be nothing. The caller does the rest in portable Go,
// and its tests hold the two equal at every Level.
package simd

import (
	"fmt"
	"slices"
)

// Level is a set of instructions.
type Level string

// The levels.
const (
	Portable Level = "portable"
	// AVX2 has 256-bit vectors and 128-bit carry-less multiplication.
	AVX2 Level = "avx2"
	// VPCLMUL adds 256-bit carry-less multiplication.
	VPCLMUL Level = "vpclmul"
	// AVX512 adds 512-bit vectors, and their carry-less multiplication.
	AVX512 Level = "avx512"
	// CRC32 is arm64 with its CRC instructions.
	CRC32 Level = "crc32"
)

// Levels lists those that this CPU has, the fastest last.
var Levels = append([]Level{Portable}, detect()...)

// level is the one in use. vectors says that it has AVX2, and it multiplies 1<<doublings lanes of 128 bits at a time.
var level, vectors, doublings = flags(Levels[len(Levels)-1])

func flags(l Level) (_ Level, vectors bool, doublings int) {
	doublings = slices.Index([]Level{AVX2, VPCLMUL, AVX512}, l)
	return l, doublings >= 0, doublings
}

// Use chooses one of Levels. No routine of this package may be running meanwhile.
func Use(l Level) { level, vectors, doublings = flags(l) }

// Choose is Use for a name that a user gave.
func Choose(name string) error {
	if !slices.Contains(Levels, Level(name)) {
		return fmt.Errorf("this CPU has %v", Levels)
	}
	Use(Level(name))
	return nil
}

// InUse returns the level that is chosen.
func InUse() Level { return level }

// CellsSlack is how many elements Cells may write beyond those that are wanted.
const CellsSlack = 32

// RecordWords is the number of 8-byte words in the longest record.
const RecordWords = 10

// Products says how each word of a record enters the ICRC.
type Products struct {
	// Masks keeps the bytes that belong to the frame.
	Masks [RecordWords]uint64
	// Multipliers are those of crc.Multiplier.
	Multipliers [RecordWords]uint64
	// PSN is the share of the PSN's low byte.
	PSN *[256]uint32
}

// HeaderLen covers the longest constant part of a frame: VLAN, IPv6, UDP, BTH
// and RETH.
const HeaderLen = 96

// Frame describes the frames of one template.
type Frame struct {
	Header [HeaderLen]byte
	// Offsets in the frame. The address follows the PSN's word directly.
	PSNAt, BodyAt, ICRCAt int
	RecordLen             int
	// Products is nil if multiplying cannot give the ICRC.
	Products *Products
	// Whole says that a record's body is all of a WRITE Only's payload, or a FETCH_ADD's operand.
	Whole bool

	stride int
}

// Hashes holds the Key-Write hashes in the form that vectors want: affine maps,
// tabulated three bits at a time.
type Hashes struct {
	Checksum [11][8]uint32
	// First maps the checksum to a value that, XORed with the checksum shifted right by 8, is the hash of copy 0.
	First  [3][8]uint32
	Mixers [2]uint32
}

// Tabulate fills tables with the affine function f.
func Tabulate(tables [][8]uint32, f func(uint32) uint32) {
	for group := range tables {
		for v := range tables[group] {
			tables[group][v] = f(uint32(v) << (3 * group))
			if group > 0 {
				tables[group][v] ^= f(0)
			}
		}
	}
}

// Keyed describes a store whose slots a hash picks, and the records for it.
type Keyed struct {
	Hashes     *Hashes
	Base       uint64
	Redundancy int
	RecordLen  int
	SlotBits   uint64 // a slot has 1<<SlotBits bytes
	Mask       uint32
	// Copy n is at the hash of copy 0 XOR Salts[n], or with Mixed at the mix of the
	// key plus Salts[n].
	Salts [8]uint32
	Mixed bool
}

// Folding holds what the two words of a block of 16 bytes are multiplied by in a CRC.
type Folding struct {
	// By gives a block the same effect from so many blocks further on.
	By [17][2]uint64
	// LastBy gives the share of a block that so many bytes follow.
	LastBy [16][2]uint64
}

// Masks are ORed with the first bytes of a message. Only the first MaskedLen may be other than 0.
type Masks [128]byte

// MaskedLen is how far Masks reach.
const MaskedLen = 56

// Summing says how the first Len bytes of a record, more than 16, enter their CRC. They are taken in blocks of
// 16 from the start, and then the last 16, of which LastMask keeps those that no block had.
type Summing struct {
	Len      int
	OfZeros  uint32 // the CRC if all are 0
	LastMask [16]byte
	// These are the multipliers of each block's two words, as in Products.
	LastBy [2]uint64
	By     [16][2]uint64
}

// PathTables holds, by key byte, all that Postcarding derives from a key. An
// entry is laid out like the body of a record: the five masks in big-endian
// order, then the hash of copy 0.
type PathTables [4][256][4]uint64

// Descriptor points at one buffer. It has the layout of the kernel's xdp_desc.
type Descriptor struct {
	Addr    uint64
	Len     uint32
	Options uint32
}
