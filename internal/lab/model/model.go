// Package model owns a second opinion for tests: what a collector's memory holds
// after a sequential workload, worked out from the documented formulas in the
// plainest way. It shares no code with the product.
package model

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Write returns a region after count reports of --primitive write.
func Write(length, size, count int) []byte {
	memory := make([]byte, length)
	for i := range count {
		copy(memory[i%(length/size)*size:][:size], bytes.Repeat(le.AppendUint64(nil, uint64(i)), size/8+1))
	}
	return memory
}

// Slot returns the slot of copy n of a Key-Write or Key-Increment key.
func Slot(hash string, key uint32, n, slots int) int {
	h := crc32.ChecksumIEEE(append(le.AppendUint32(nil, key), byte(n)))
	if hash == "independent" && n > 0 {
		h = key + uint32(n)*0x9e3779b9
		h ^= h >> 16
		h *= 0x85ebca6b
		h ^= h >> 13
		h *= 0xc2b2ae35
		h ^= h >> 16
	}
	return int(h) % slots
}

// KeyWrite returns a store after count Key-Write reports with size data bytes.
func KeyWrite(hash string, slots, size, copies, count int) []byte {
	memory := make([]byte, slots*(4+size))
	for i := range uint32(count) {
		slot := le.AppendUint32(nil, crc32.ChecksumIEEE(le.AppendUint32(nil, i)))
		slot = append(slot, bytes.Repeat(be.AppendUint32(nil, i), size/4)...)
		for n := range copies {
			copy(memory[Slot(hash, i, n, slots)*len(slot):], slot)
		}
	}
	return memory
}

// KeyIncrement returns a store after count Key-Increment reports.
func KeyIncrement(hash string, slots, copies, count int) []byte {
	memory := make([]byte, slots*8)
	for i := range uint32(count) {
		for n := range copies {
			counter := memory[Slot(hash, i, n, slots)*8:]
			le.PutUint64(counter, le.Uint64(counter)+1)
		}
	}
	return memory
}
