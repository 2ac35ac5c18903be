package dta

import (
	"cmp"
	"slices"

	"github.com/rocegen/rocegen/scenario"
)

// DefaultBatch is the number of Append values in a WRITE.
const DefaultBatch = 4

// valueOf returns the value with a name that has been checked. The empty name is the first.
func valueOf[Value ~uint8, Name ~string](names []string, name Name) Value {
	return Value(max(0, slices.Index(names, string(name))))
}

// PrimitiveOf returns the row of the table for an option.
func PrimitiveOf(name scenario.Primitive) Primitive { return valueOf[Primitive](PrimitiveNames, name) }

// OperationOf returns the row of the table for an option.
func OperationOf(name scenario.Operation) Operation { return valueOf[Operation](OperationNames, name) }

// HashOf returns the scheme for an option.
func HashOf(name scenario.Hash) Hash { return valueOf[Hash](HashNames, name) }

// Name returns the option that chooses the primitive.
func (p Primitive) Name() scenario.Primitive { return scenario.Primitive(p.String()) }

// SizesOf returns the lengths that some options choose.
func SizesOf(o *scenario.Options) Sizes { return Sizes{Size: o.Size, EntrySize: o.EntrySize} }

// HighestValue returns the highest value that a postcard may have.
func HighestValue(o *scenario.Options) uint32 { return max(o.MaxValue, DefaultMaxValue) }

// NewTarget returns how reports are written where no collector tells otherwise. It has no region yet.
func NewTarget(o *scenario.Options) Target {
	p := PrimitiveOf(o.Primitive)
	t := Target{
		Layout: SizesOf(o).Layout(p), Operation: OperationOf(o.Operation), Redundancy: 1,
		Batch: cmp.Or(o.Batch, DefaultBatch),
	}
	t.Hash = HashOf(o.Hash)
	t.Size = max(0, t.Size) // scenario.Empty
	if p.Traits().Paths {   // its time-out sets how often the writer expires
		t.Caching = Caching{Rows: o.CacheRows, Timeout: o.PathTimeout}
		t.MaxValue = HighestValue(o)
	}
	if p.Traits().Redundancy > 0 {
		t.Redundancy = cmp.Or(o.Redundancy, p.DefaultRedundancy())
	}
	if p.Traits().Records {
		t.setRecords(o)
	}
	return t
}

// NeedsRegion reports whether the target's frames name memory.
func (t *Target) NeedsRegion() bool {
	return t.HasHead() || !t.Effect().Regionless && (t.Size > 0 || !t.Primitive.Traits().Plain)
}
