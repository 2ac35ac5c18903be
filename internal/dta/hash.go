package dta

import (
	"hash/crc32"

	"github.com/rocegen/rocegen/internal/crc"
)

// Hash is a scheme for placing the copies of a key. Stores depend on the schemes
// and on their values for good.
type Hash uint8

// The schemes.
const (
	// HashDTA is the switch's: copy n is at CRC(key ‖ n). The CRC is affine, so a
	// key's copies lie a fixed XOR apart, and another key overwrites all or none.
	HashDTA Hash = iota
	// HashIndependent keeps copy 0, and puts copy n at mix(key + n × 0x9e3779b9).
	HashIndependent
)

// HashNames lists the names of the schemes, by value.
var HashNames = []string{"dta", "independent"}

func (h Hash) String() string { return nameOf(HashNames, h) }

var checksums = *crc.NewTable32(func(key uint32) uint32 { return crc32.ChecksumIEEE(le.AppendUint32(nil, key)) })

// Checksum returns the CRC-32 of the key's four bytes in little-endian order.
func Checksum(key uint32) uint32 { return checksums.Of(key) }

// firstCopy continues a key's checksum over one zero byte.
func firstCopy(checksum uint32) uint32 {
	return ^(crc.Slicing[1][3][uint8(^checksum)] ^ ^checksum>>8)
}

// The constants of mix, which is the finaliser of MurmurHash3, and the step
// between the copies: 2^32 over the golden ratio.
const (
	mixFirst  = 0x85ebca6b
	mixSecond = 0xc2b2ae35
	copyStep  = 0x9e3779b9
)

func mix(h uint32) uint32 {
	h = (h ^ h>>16) * mixFirst
	h = (h ^ h>>13) * mixSecond
	return h ^ h>>16
}

// place returns the hash of copy n of a key whose copy 0 has the hash first.
func (h Hash) place(key, first uint32, n int) uint32 {
	if h == HashDTA || n == 0 {
		return first ^ crc.Slicing[1][3][uint8(n)]
	}
	return mix(key + uint32(n)*copyStep)
}

// Of returns the hash of copy n of a Key-Write or Key-Increment key. The slot is
// the hash modulo the number of slots.
func (h Hash) Of(key uint32, n int) uint32 { return h.place(key, firstCopy(Checksum(key)), n) }

// slot returns the bytes of the slot for a hash.
func (l *Layout) slot(mem []byte, hash uint32) []byte {
	size := uint64(l.SlotLen())
	return mem[uint64(hash)&(l.Slots-1)*size:][:size]
}
