package dta

import (
	"bytes"
	"cmp"

	"github.com/rocegen/rocegen/roce"
)

// Region is the memory that a collector offers, in one SEND after the RTU.
type Region struct {
	Addr uint64
	// Len is cut to 32 bits in the SEND.
	Len  uint64
	RKey roce.RKey
}

// AdvertisementLen is the length of that SEND.
const AdvertisementLen = 16

// Advertisement returns the SEND's payload, which is little-endian.
func (r Region) Advertisement() []byte {
	return le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, r.Addr), uint32(r.Len)), uint32(r.RKey))
}

// ParseAdvertisement undoes Advertisement.
func ParseAdvertisement(b []byte) (r Region, ok bool) {
	if len(b) != AdvertisementLen {
		return r, false
	}
	return Region{le.Uint64(b), uint64(le.Uint32(b[8:])), roce.RKey(le.Uint32(b[12:]))}, true
}

// Mark is how rocegen's collector describes a store in the private data of its
// REP, so that a sender need not wait or guess.
type Mark struct {
	Primitive Primitive
	Hash      Hash
	SlotLen   int
	Head      uint64 // of a list
	// Size is that of the layout. A saved connection may have none, and then its data fills the slot.
	Size int
	// Slots is 0 if it is not known, as in a saved connection.
	Slots uint64
	// Private says that the connection has the store's private copy, and InMemory that the store has no file.
	Private, InMemory bool
}

// DataSize returns the Size of the store's layout.
func (m *Mark) DataSize() int { return cmp.Or(m.Size, m.Primitive.SizeOf(m.SlotLen)) }

// A mark is markMagic, a version, then primitive, hash, slot length and size in a byte each,
// the head and the slots in four each, big-endian, and a byte of flags. Later versions only add.
const (
	markMagic   = "rocegen"
	markVersion = 2
	markLen     = len(markMagic) + 14

	markPrivate  = 1
	markInMemory = 2
)

// Encode returns the private data.
func (m *Mark) Encode() []byte {
	b := append([]byte(markMagic), markVersion, byte(m.Primitive), byte(m.Hash), byte(m.SlotLen), byte(m.Size))
	var flags byte
	if m.Private {
		flags |= markPrivate
	}
	if m.InMemory {
		flags |= markInMemory
	}
	return append(be.AppendUint32(be.AppendUint32(b, uint32(m.Head)), uint32(m.Slots)), flags)
}

// ParseMark returns the mark in a REP's private data, or nil if there is none.
func ParseMark(private []byte) *Mark {
	b, ok := bytes.CutPrefix(private, []byte(markMagic))
	if !ok || len(private) < markLen || b[0] == 0 {
		return nil
	}
	return &Mark{
		Primitive: Primitive(b[1]), Hash: Hash(b[2]), SlotLen: int(b[3]), Size: int(b[4]),
		Head: uint64(be.Uint32(b[5:])), Slots: uint64(be.Uint32(b[9:])),
		Private: b[13]&markPrivate != 0, InMemory: b[13]&markInMemory != 0,
	}
}

// ListBusy is the private data of the REJ for a list that has a writer.
const ListBusy = "rocegen: list in use"
