package dta

import "runtime"

// Query says how a store is written, and how to read it.
type Query struct {
	// Copies is the redundancy that every report has, from 1 to MaxRedundancy. Some may have up to
	// MostRedundancy, which can be older than the others, and so count only if none of those is left.
	Redundancy, MostRedundancy int
	// MaxValue is the highest value that a hop can have.
	MaxValue uint32
	// Seqlocks are those of a store that may be written meanwhile.
	Seqlocks *Seqlocks
	// Room is where an answer's Data goes, if it fits.
	Room []byte
}

// Answer is what a store holds for a key.
type Answer struct {
	Key   uint32
	Found bool
	// Value is a sum, a list's value, or data of four bytes read as big-endian.
	Value  uint64
	Data   []byte
	Hops   [Hops]uint32
	HasHop [Hops]bool
}

// Entry puts in a the entry of a list that a slot holds. a.Data then points into the slot.
func (l *Layout) Entry(slot []byte, list uint32, a *Answer) {
	*a = Answer{Key: list, Found: true}
	if width := l.Width(); width > valueLen {
		a.Data = slot[:width:width]
	} else {
		a.Value = uint64(le.Uint32(slot))
	}
}

// Look puts in a what the store holds for a key. It is not for lists.
func (l *Layout) Look(mem []byte, q *Query, key uint32, a *Answer) {
	*a = Answer{Key: key}
	primitives[l.Primitive].hashed.query(mem, l, q, a)
}

// PrefetchKeys is a good number of keys for one Prefetch.
const PrefetchKeys = 64

// Prefetch reads the slots of keys that are about to be queried. In a large store
// a query spends its time waiting for memory, and here those waits overlap.
func (l *Layout) Prefetch(mem []byte, keys []uint32, copies int) {
	var touched byte
	hashed := primitives[l.Primitive].hashed
	slotLen := uint64(l.SlotLen())
	var room [PrefetchKeys * MaxRedundancy]uint64
	offsets := room[:0]
	for _, key := range keys {
		for n := range copies {
			offsets = append(offsets, uint64(hashed.place(l.Hash, key, n))&(l.Slots-1)*slotLen)
		}
	}
	for _, offset := range offsets { // the shorter this loop, the more of its reads the CPU starts at once
		touched ^= mem[offset]
	}
	runtime.KeepAlive(touched)
}
