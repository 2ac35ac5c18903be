package crc

import (
	"encoding/binary"

	"github.com/rocegen/rocegen/internal/simd"
)

// Sum returns the IEEE CRC-32 of b.
func Sum(b []byte) uint32 { return ^Update(^uint32(0), b) }

// Sealer writes the Sum of the first bytes of each of many records behind those bytes, little-endian.
type Sealer struct {
	length  int
	summing *simd.Summing // nil where vectors do not pay
}

// NewSealer returns the sealer for sums of so many bytes.
func NewSealer(length int) Sealer {
	const block = 16
	s := new(simd.Summing)
	if length <= block || length > block*len(s.By) {
		return Sealer{length: length}
	}
	by := func(at int) [2]uint64 {
		return [2]uint64{uint64(Multiplier(length - at - 8)), uint64(Multiplier(length - at - block))}
	}
	s.Len, s.OfZeros, s.LastBy = length, Sum(make([]byte, length)), by(length-block)
	covered := 0
	for ; covered < length-block; covered += block {
		s.By[covered/block] = by(covered)
	}
	for at := covered; at < length; at++ {
		s.LastMask[at-(length-block)] = 0xff
	}
	return Sealer{length, s}
}

// Seal seals n records, which lie stride bytes apart.
func (s Sealer) Seal(records []byte, stride, n int) {
	if s.summing != nil && s.summing.Seal(records, stride, n) {
		return
	}
	for i := range n {
		record := records[i*stride:]
		binary.LittleEndian.PutUint32(record[s.length:], Sum(record[:s.length]))
	}
}
