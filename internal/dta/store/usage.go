package store

import (
	"sync/atomic"
	"unsafe"

	"github.com/rocegen/rocegen/internal/dta"
)

// The usage is one word of the header: the redundancies in byte 0, untold in byte 1, and
// the highest value in bytes 4 to 7.
const untold = 1 << 8

func (s *Store) usageWord() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&s.mapping[atUsage]))
}

func decodeUsage(word uint64) dta.Usage {
	return dta.Usage{Redundancy: dta.Redundancies(word), Untold: word&untold != 0, MaxValue: uint32(word >> 32)}
}

// Usage returns what the store's senders have told. A store of an earlier version may have been
// written by a collector that did not ask them, and an image has no header.
func (s *Store) Usage() dta.Usage {
	if s.Seqlocks == nil {
		return dta.Usage{Untold: true}
	}
	told := decodeUsage(s.usageWord().Load())
	p := s.Layout.Primitive
	switch {
	case s.version >= usageVersion:
		return told
	case p.Traits().Sums: // the first copy alone would change the sums that the store has always given
		return told.With(dta.Usage{Redundancy: dta.Redundancy(p.DefaultRedundancy()), Presumed: true})
	}
	return told.With(dta.Usage{Untold: true})
}

// Note adds to the usage, before the reports that it describes are written. Any goroutine may call it.
func (s *Store) Note(more dta.Usage) {
	for s.Layout.Primitive.Traits().Redundancy > 0 {
		was := s.usageWord().Load()
		u := decodeUsage(was).With(more)
		word := uint64(u.Redundancy) | uint64(u.MaxValue)<<32
		if u.Untold {
			word |= untold
		}
		if word == was || s.usageWord().CompareAndSwap(was, word) {
			return
		}
	}
}
