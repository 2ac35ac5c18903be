package dta

import (
	"math/bits"
	"unsafe"

	"github.com/rocegen/rocegen/internal/simd"
	"github.com/rocegen/rocegen/internal/stamp"
)

// What Key-Write and Key-Increment share: placing the copies of many keys.

var vectorHashes = func() *simd.Hashes {
	h := &simd.Hashes{Mixers: [2]uint32{mixFirst, mixSecond}}
	simd.Tabulate(h.Checksum[:], Checksum)
	simd.Tabulate(h.First[:], func(checksum uint32) uint32 { return firstCopy(checksum) ^ checksum>>8 })
	return h
}()

// salts holds what sets each copy apart, by scheme.
var salts = func() (salts [HashIndependent + 1][MaxRedundancy]uint32) {
	for n := range MaxRedundancy {
		salts[HashDTA][n] = HashDTA.place(0, 0, n)
		salts[HashIndependent][n] = uint32(n) * copyStep
	}
	return salts
}()

func (t *Target) keyed(copies, slotLen int) simd.Keyed {
	return simd.Keyed{
		Hashes: vectorHashes, Base: t.Addr, Redundancy: copies, Mask: uint32(t.Slots - 1),
		RecordLen: writeShape(slotLen).RecordLen(), SlotBits: uint64(bits.TrailingZeros(uint(slotLen))),
		Salts: salts[t.Hash], Mixed: t.Hash == HashIndependent,
	}
}

// placed is a key on its way into records.
type placed struct {
	key, first uint32
	word       uint64 // the first of the body
}

// placeBatch is how many keys the portable code hashes before it writes their
// records. Short loops keep their values in registers.
const placeBatch = 64

// placeCopies writes the address and the first body word of every copy of the keys.
func placeCopies(records []byte, recordLen int, t *Target, copies int, keys []placed) {
	slotLen := uint64(t.SlotLen())
	stride := copies * recordLen
	for n, salt := range salts[t.Hash][:copies] {
		// The loops below trust this bound; a check of their own would double their cost.
		first := unsafe.Pointer(&records[n*recordLen : (len(keys)-1)*stride+n*recordLen+16][0])
		if n == 0 || t.Hash == HashDTA {
			placeSalted(first, stride, keys, t.Addr, slotLen, salt, uint32(t.Slots-1))
		} else {
			placeMixed(first, stride, keys, t.Addr, slotLen, salt, uint32(t.Slots-1))
		}
	}
}

//go:noinline
func placeSalted(records unsafe.Pointer, stride int, keys []placed, base, slotLen uint64, salt, mask uint32) {
	for i := range keys {
		k := &keys[i]
		record := (*[16]byte)(unsafe.Add(records, i*stride))
		be.PutUint64(record[:], base+uint64((k.first^salt)&mask)*slotLen)
		le.PutUint64(record[stamp.RecordBody:], k.word)
	}
}

//go:noinline
func placeMixed(records unsafe.Pointer, stride int, keys []placed, base, slotLen uint64, salt, mask uint32) {
	for i := range keys {
		k := &keys[i]
		record := (*[16]byte)(unsafe.Add(records, i*stride))
		be.PutUint64(record[:], base+uint64(mix(k.key+salt)&mask)*slotLen)
		le.PutUint64(record[stamp.RecordBody:], k.word)
	}
}

// Cover adds the memory of a writer whose reports are partitioned by key.
func Cover(l *simd.Lines, w Writer) {
	keyed, _ := w.(*keyedWriter)
	postcards, _ := w.(*postcardWriter)
	simd.Cover(l, keyed)
	simd.Cover(l, postcards)
}
