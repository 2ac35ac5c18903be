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
	// Size is the length of Key-Write data, of a list's entry or of a plain operation. 0 is the default.
	Size  int
	Slots uint64
	// Records is nil unless the primitive has Traits.Records.
	Records *Records
}

// SlotLen returns the distance between two slots.
func (l *Layout) SlotLen() int {
	row := &primitives[l.Primitive]
	switch {
	case l.Records != nil:
		return int(l.Records.Ring.Stride)
	case row.DefaultSize == 0:
		return row.slotLen
	case row.MaxSize == 0:
		return row.slotLen + l.size()
	}
	return 1 << bits.Len(uint(row.slotLen+l.size()-1))
}

func (l *Layout) size() int { return cmp.Or(l.Size, primitives[l.Primitive].DefaultSize) }

// SizeOf returns the largest Size that gives a Sized primitive slots of that length.
func (p Primitive) SizeOf(slotLen int) int { return slotLen - primitives[p].slotLen }

// WrittenLen returns how many bytes of a slot a report writes.
func (l *Layout) WrittenLen() int { return l.SlotLen() - primitives[l.Primitive].unwritten }

// Len returns the length of the store.
func (l *Layout) Len() uint64 { return l.Slots * uint64(l.SlotLen()) }

// Width returns the length of one report's entry in Reports.Data.
func (l *Layout) Width() int {
	if l.Records != nil {
		return l.Records.width()
	}
	return cmp.Or(primitives[l.Primitive].width, l.size())
}

// Fit sets Slots from the length of a region, or says why the region will not do.
func (l *Layout) Fit(length uint64) error {
	if r := l.Records; r != nil {
		err := r.Ring.Fit(r.Format.Len, length)
		l.Slots = r.Ring.Slots
		return err
	}
	const mostSlots = 1 << 32 // what a hash or an index can name
	l.Slots = min(length/uint64(l.SlotLen()), mostSlots)
	switch {
	case l.Slots == 0:
		return fmt.Errorf("a region of %d bytes is too small for one %v report of %d bytes",
			length, l.Primitive, l.SlotLen())
	case l.Primitive.Traits().Redundancy > 0 && bits.OnesCount64(l.Slots) != 1:
		return fmt.Errorf("a region of %d bytes has %d %v slots of %d bytes, which is no power of two",
			length, l.Slots, l.Primitive, l.SlotLen())
	}
	return nil
}
