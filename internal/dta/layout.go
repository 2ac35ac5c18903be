package dta

import (
	"cmp"
	"fmt"
	"math/bits"
)

// Layout is how a store is divided.
type Layout struct {
	Primitive Primitive
	Hash      Hash
	// Size is the length of Key-Write data or of a plain operation.
	Size  int
	Slots uint64
}

// SlotLen returns the distance between two slots.
func (l *Layout) SlotLen() int {
	if l.Primitive.Sized() {
		return primitives[l.Primitive].slotLen + l.Size
	}
	return primitives[l.Primitive].slotLen
}

// SizeOf returns the Size that gives a Sized primitive slots of that length.
func (p Primitive) SizeOf(slotLen int) int { return slotLen - primitives[p].slotLen }

// WrittenLen returns how many bytes of a slot a report writes.
func (l *Layout) WrittenLen() int { return l.SlotLen() - primitives[l.Primitive].unwritten }

// Len returns the length of the store.
func (l *Layout) Len() uint64 { return l.Slots * uint64(l.SlotLen()) }

// Width returns the length of one report's entry in Reports.Data.
func (l *Layout) Width() int { return cmp.Or(primitives[l.Primitive].width, l.Size) }

// Fit sets Slots from the length of a region, or says why the region will not do.
func (l *Layout) Fit(length uint64) error {
	const mostSlots = 1 << 32 // what a hash or an index can name
	l.Slots = min(length/uint64(l.SlotLen()), mostSlots)
	switch {
	case l.Slots == 0:
		return fmt.Errorf("a region of %d bytes is too small for one %v report of %d bytes",
			length, l.Primitive, l.SlotLen())
	case l.Primitive.Traits().Copies > 0 && bits.OnesCount64(l.Slots) != 1:
		return fmt.Errorf("a region of %d bytes has %d %v slots of %d bytes, which is no power of two",
			length, l.Slots, l.Primitive, l.SlotLen())
	}
	return nil
}
