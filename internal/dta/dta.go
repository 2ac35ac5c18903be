// Package dta owns Direct Telemetry Access (Langlet and others, SIGCOMM 2023):
// how reports become RDMA operations on a collector's stores, and how the stores
// are read back. Each primitive has a file that implements kind. Other packages ask
// a Layout, a Target or the Traits, and never which primitive they have.
package dta

import (
	"cmp"
	"encoding/binary"
	"fmt"
)

var be, le = binary.BigEndian, binary.LittleEndian

// Primitive is a kind of report. The values are stored and sent in REPs. Those before Write
// are, plus one, the opcodes of reports, so a new primitive of DTA goes right before Write.
type Primitive uint8

// The primitives of DTA, and plain RDMA operations and a user's own records, which have no store.
const (
	KeyWrite Primitive = iota
	Append
	KeyIncrement
	Postcard
	Write
	Record

	// NumPrimitives is the length of an array that any primitive may index.
	NumPrimitives
)

// NumStored is the number of primitives that have reports and a store. They come first, so
// "range NumStored" visits them.
const NumStored = Write

// Limits.
const (
	MaxRedundancy = 8
	MaxBatch      = 16
	MaxLists      = 256
	Hops          = 5
)

// Traits is what other packages need to know of a primitive.
type Traits struct {
	Name string
	// Port is the RDMA-CM port of the store, or of the first list.
	Port uint16
	// Redundancy is the default redundancy. It is 0 if no hash places the reports.
	Redundancy int
	// DefaultSize is not 0 if the user chooses the length of the data. MaxSize, if not 0, limits
	// that to whole words of four bytes, which are kept in slots whose length is a power of two.
	DefaultSize, MaxSize int
	// SwitchSizes lists the lengths of data that DTA's switch knows, if it knows more than one.
	SwitchSizes []int
	// Plain says that it is bare RDMA: it has no reports and no store, and any Operation.
	// Its keys are slots.
	Plain bool
	// Records says that a report becomes a record of the user's own, as Layout.Records describes it.
	Records bool
	// Lists says that a key names a list, which has a store and a writer of its own.
	Lists bool
	// Paths says that a key has a report for each of its Hops.
	Paths bool
	// Sums says that a slot adds up all its keys, so that an answer is an upper bound, and only
	// if every copy that it looks at was written.
	Sums bool
	// ReportsRedundancy says that a report's datagram tells its own redundancy.
	ReportsRedundancy bool
	// ConstantSample says that every generated report has the same data.
	ConstantSample bool
}

// KeyName returns what input files and decoded reports call the key.
func (t *Traits) KeyName() string {
	if t.Lists {
		return "list"
	}
	return "key"
}

// PrimitiveNames lists the names of the primitives, by value.
var PrimitiveNames = make([]string, NumPrimitives)

// StoredNames returns the names of the primitives that have reports and a store.
func StoredNames() []string { return PrimitiveNames[:NumStored] }

// Stored reports whether p, which may be any number, is a primitive that has reports and a store.
func (p Primitive) Stored() bool { return p < NumStored }

// Counts holds a number of reports for each primitive.
type Counts [NumPrimitives]uint64

// ByName returns the counts that are not 0, or nil.
func (c *Counts) ByName() (named map[string]uint64) {
	for p, n := range c {
		if n == 0 {
			continue
		}
		if named == nil {
			named = map[string]uint64{}
		}
		named[PrimitiveNames[p]] = n
	}
	return named
}

// Traits returns the primitive's traits, which the caller does not change.
func (p Primitive) Traits() *Traits { return &primitives[p].Traits }

func (p Primitive) String() string { return nameOf(PrimitiveNames, p) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("unknown (%d)", uint8(value))
	}
	return names[value]
}

// Port returns the RDMA-CM port of the primitive's store. List i is at that of
// Append plus i.
func (p Primitive) Port() uint16 { return p.Traits().Port }

// DefaultRedundancy returns the redundancy that is used where none is named.
func (p Primitive) DefaultRedundancy() int { return max(1, p.Traits().Redundancy) }

// Sized reports whether the user chooses the length of the primitive's data.
func (p Primitive) Sized() bool { return p.Traits().DefaultSize != 0 }

// TakesSize reports whether a user may choose that length. A primitive that is not
// Sized ignores the choice.
func (p Primitive) TakesSize(size int) bool {
	most := p.Traits().MaxSize
	return most == 0 || size > 0 && size <= most && size%valueLen == 0
}

// Sizes holds the lengths that a user chose for the data of reports, or 0 for none.
type Sizes struct{ Size, EntrySize int }

// Of returns the choice that applies to a primitive, which is 0 unless that is Sized.
func (s Sizes) Of(p Primitive) int {
	switch {
	case !p.Sized():
		return 0
	case p.Traits().Lists:
		return s.EntrySize
	}
	return s.Size
}

// Set replaces the choice that applies to a primitive.
func (s *Sizes) Set(p Primitive, size int) {
	switch {
	case !p.Sized():
	case p.Traits().Lists:
		s.EntrySize = size
	default:
		s.Size = size
	}
}

// Layout returns a primitive's layout with the chosen size, or else the default, and no slots.
func (s Sizes) Layout(p Primitive) Layout {
	return Layout{Primitive: p, Size: cmp.Or(s.Of(p), p.Traits().DefaultSize)}
}

// ReportsPerKey returns how many generated reports in a row have the same key.
func (p Primitive) ReportsPerKey() uint64 {
	if p.Traits().Paths {
		return Hops
	}
	return 1
}

// SizeChoices says for a message what TakesSize takes.
func (p Primitive) SizeChoices() string {
	return fmt.Sprintf("a multiple of %d up to %d", valueLen, p.Traits().MaxSize)
}
