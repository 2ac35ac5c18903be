package dta

import (
	"github.com/rocegen/rocegen/internal/kernel"
	"github.com/rocegen/rocegen/internal/roce/stamp"
)

// What Key-Write and Key-Increment share: placing the copies of many keys.

var vectorHashes = func() *kernel.Hashes {
	h := &kernel.Hashes{Mixers: [2]uint32{mixFirst, mixSecond}}
	kernel.Tabulate(h.Checksum[:], Checksum)
	kernel.Tabulate(h.First[:], func(checksum uint32) uint32 { return firstCopy(checksum) ^ checksum>>8 })
	return h
}()

// salts holds what sets each copy apart, by scheme.
var salts = func() (salts [HashIndependent + 1][MaxCopies]uint32) {
	for n := range MaxCopies {
		salts[HashDTA][n], salts[HashIndependent][n] = HashDTA.place(0, 0, n), uint32(n)*copyStep
	}
	return salts
}()

func (t *Target) keyed(copies int) kernel.Keyed {
	return kernel.Keyed{Hashes: vectorHashes, Base: t.Addr, Copies: copies, Mask: uint32(t.Slots - 1), Salts: salts[t.Hash], Mixed: t.Hash == HashIndependent}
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
	base, mask, slotLen, stride := t.Addr, uint32(t.Slots-1), uint64(t.SlotLen()), copies*recordLen
	for n, salt := range salts[t.Hash][:copies] {
		at := n * recordLen
		if n == 0 || t.Hash == HashDTA {
			for i := range keys {
				putRecord(records[at:at+16:at+16], base+uint64((keys[i].first^salt)&mask)*slotLen, keys[i].word)
				at += stride
			}
			continue
		}
		for i := range keys {
			putRecord(records[at:at+16:at+16], base+uint64(mix(keys[i].key+salt)&mask)*slotLen, keys[i].word)
			at += stride
		}
	}
}

func putRecord(record []byte, addr, word uint64) {
	le.PutUint64(record[stamp.RecordBody:], word)
	be.PutUint64(record, addr)
}
