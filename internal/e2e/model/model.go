// Package model owns a second opinion for tests: what a collector's memory holds
// after a workload, worked out from the documented formulas in the
// plainest way. It shares no code with the product.
package model

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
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
	memory := make([]byte, slots*len(padded(make([]byte, 4+size))))
	for i := range uint32(count) {
		PutKey(memory, hash, copies, i, bytes.Repeat(be.AppendUint32(nil, i), size/4))
	}
	return memory
}

// padded adds zeros up to a power of two.
func padded(b []byte) []byte {
	for bits.OnesCount(uint(len(b))) != 1 {
		b = append(b, 0)
	}
	return b
}

// PutKey applies one Key-Write report to a store.
func PutKey(memory []byte, hash string, copies int, key uint32, data []byte) {
	slot := le.AppendUint32(nil, crc32.ChecksumIEEE(le.AppendUint32(nil, key)))
	slot = padded(append(slot, data...))
	for n := range copies {
		copy(memory[Slot(hash, key, n, len(memory)/len(slot))*len(slot):], slot)
	}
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

// Append returns one of several lists after count Append reports in all.
func Append(slots, lists, list, count int) []byte {
	memory := make([]byte, slots*4)
	for i := list; i < count; i += lists {
		le.PutUint32(memory[i/lists%slots*4:], uint32(i+1))
	}
	return memory
}

// Entries is Append for entries of any size.
func Entries(slots, size, lists, list, count int) []byte {
	if size == 4 {
		return Append(slots, lists, list, count)
	}
	slotLen := len(padded(make([]byte, size)))
	memory := make([]byte, slots*slotLen)
	for i := list; i < count; i += lists {
		copy(memory[i/lists%slots*slotLen:], bytes.Repeat(be.AppendUint32(nil, uint32(i+1)), size/4))
	}
	return memory
}

// PathSlot returns the slot of a flow's first copy, or with 32,768 slots its row
// in the cache.
func PathSlot(key uint32, slots int) int {
	return int(crc32.ChecksumIEEE(be.AppendUint32(nil, key))) % slots
}

// mask is a reflected CRC-32 of the key, bit by bit, for a hop from 0.
func mask(hop int, key uint32) uint32 {
	polynomial := bits.Reverse32([]uint32{0x1e12a701, 0x65b96595, 0x49cf878b, 0x36518f0d, 0x7a40a909}[hop])
	crc := ^uint32(0)
	for _, b := range be.AppendUint32(nil, key) {
		crc ^= uint32(b)
		for range 8 {
			crc = crc>>1 ^ crc&1*polynomial
		}
	}
	return ^crc
}

// Postcard returns a store after count postcards with one copy. The last path may
// lack hops.
func Postcard(slots, count int) []byte {
	memory := make([]byte, slots*32)
	for i := range count {
		key := uint32(i / 5)
		hop := i % 5
		slot := memory[PathSlot(key, slots)*32:][:20]
		if hop == 0 {
			clear(slot)
		}
		be.PutUint32(slot[4*hop:], uint32(i%(1<<18)+1)^mask(hop, key))
	}
	return memory
}
