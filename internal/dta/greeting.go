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

// GreetingLen is the length of that SEND.
const GreetingLen = 16

// Greeting returns the SEND's payload, which is little-endian.
func (r Region) Greeting() []byte {
	return le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, r.Addr), uint32(r.Len)), uint32(r.RKey))
}

// ParseGreeting undoes Greeting.
func ParseGreeting(b []byte) (r Region, ok bool) {
	if len(b) != GreetingLen {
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
	// Size is that of the layout. The first release tells none, as its data fills the slot.
	Size int
}

// DataSize returns the Size of the store's layout.
func (m *Mark) DataSize() int { return cmp.Or(m.Size, m.Primitive.SizeOf(m.SlotLen)) }

// A mark is markMagic, a version, then primitive, hash, slot length and size in a
// byte each, and the head in four, big-endian. Later versions only add.
const (
	markMagic   = "rocegen"
	markVersion = 1
	markLen     = len(markMagic) + 9
)

// Private returns the private data.
func (m *Mark) Private() []byte {
	b := append([]byte(markMagic), markVersion, byte(m.Primitive), byte(m.Hash), byte(m.SlotLen), byte(m.Size))
	return be.AppendUint32(b, uint32(m.Head))
}

// ParseMark returns the mark in a REP's private data, or nil if there is none.
func ParseMark(private []byte) *Mark {
	b, ok := bytes.CutPrefix(private, []byte(markMagic))
	if !ok || len(private) < markLen || b[0] < markVersion {
		return nil
	}
	return &Mark{Primitive(b[1]), Hash(b[2]), int(b[3]), uint64(be.Uint32(b[5:])), int(b[4])}
}

// ListBusy is the private data of the REJ for a list that has a writer.
const ListBusy = "rocegen: list in use"
