package store

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"unsafe"
)

var le = binary.LittleEndian

// cursor is where a list stands. DTA keeps that in the switch; keeping it in the
// store's header lets a reader find the oldest value and a new sender go on.
// Positions count slots from the list's creation.
type cursor struct {
	end atomic.Uint64 // one past the last value written
	// reach is at least end. It moves before memory changes, so the values before
	// reach less the ring's length may be overwritten, even by a WRITE that the
	// collector did not live to finish.
	reach atomic.Uint64
	// holes is 1 once a WRITE has skipped slots. Those are emptied, and from then
	// on zeros are not values.
	holes atomic.Uint64
}

// List is an Append store. It implements rc.Watcher for its one writer.
type List struct {
	*Store
	cursor *cursor
	next   uint64 // end, once the present WRITE is complete
}

// List returns the store as a list.
func (s *Store) List() *List {
	return &List{Store: s, cursor: (*cursor)(unsafe.Pointer(&s.mapping[atCursor]))}
}

// Head returns the slot that the next value goes to.
func (l *List) Head() uint64 { return l.cursor.end.Load() % l.Layout.Slots }

// Writing implements rc.Watcher.
func (l *List) Writing(offset, length int) {
	slotLen := l.Layout.SlotLen()
	slots := l.Layout.Slots
	end := l.cursor.end.Load()
	skipped := (uint64(offset/slotLen) - end) % slots
	l.next = end + skipped + uint64((length+slotLen-1)/slotLen)
	l.cursor.reach.Store(max(l.next, l.cursor.reach.Load()))
	if skipped > 0 {
		l.cursor.holes.Store(1)
		from := int(end%slots) * slotLen
		size := int(skipped) * slotLen
		clear(l.Mem[from:min(from+size, len(l.Mem))])
		clear(l.Mem[:max(0, from+size-len(l.Mem))])
	}
}

// Written implements rc.Watcher.
func (l *List) Written() { l.cursor.end.Store(l.next) }

// Oldest returns the position of the oldest value that the list still holds.
func (l *List) Oldest() uint64 {
	reach := l.cursor.reach.Load()
	return reach - min(reach, l.Layout.Slots)
}

// End returns one past the position of the newest value.
func (l *List) End() uint64 { return l.cursor.end.Load() }

// Read returns up to most slots from position from on, oldest first, in the memory of
// room. It also returns the position to go on from, and how many entries were overwritten
// before they could be read. The list may be written meanwhile.
func (l *List) Read(room []byte, from uint64, most int) (slots []byte, next, missed uint64) {
	start := max(from, l.Oldest())
	next = max(start, min(l.End(), start+uint64(most), start+l.Layout.Slots))
	slots = l.Layout.CopySlots(room[:0], l.Mem, start, next)
	spoilt := min(max(start, l.Oldest()), next) - start
	slots = slices.Delete(slots, 0, int(spoilt)*l.Layout.SlotLen())
	if l.cursor.holes.Load() != 0 {
		slots = l.Layout.DropEmpty(slots)
	}
	return slots, next, start + spoilt - from
}
