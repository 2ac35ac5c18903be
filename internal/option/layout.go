package option

import (
	"math/bits"

	"github.com/rocegen/rocegen/internal/dta"
	"github.com/rocegen/rocegen/internal/usage"
	"github.com/rocegen/rocegen/scenario"
)

// SizeOf returns the option that chooses the length of a primitive's data for a sender.
func SizeOf(p dta.Primitive) *Row { return sizeAmong(p, Size, EntrySize) }

// CollectorSizeOf is SizeOf for a collector.
func CollectorSizeOf(p dta.Primitive) *Row { return sizeAmong(p, CollectorSize, CollectorEntrySize) }

// StoreSizeOf is SizeOf for a query.
func StoreSizeOf(p dta.Primitive) *Row { return sizeAmong(p, StoreSize, StoreEntrySize) }

func sizeAmong(p dta.Primitive, size, entrySize *Row) *Row {
	if p.Traits().Lists {
		return entrySize
	}
	return size
}

// CheckLayout refuses a size or an operation that does not go with the primitive.
func CheckLayout(o *scenario.Options) error {
	p := dta.PrimitiveOf(o.Primitive)
	operation := dta.OperationOf(o.Operation)
	effect := operation.Effect()
	size := dta.SizesOf(o).Of(p)
	records, err := Records(o)
	switch {
	case err != nil:
		return err
	case records == nil && p.Traits().Records:
		return usage.Errorf("%v %v needs the fields of a record; give %v", Primitive, p, RecordFormat)
	case records != nil && !p.Traits().Records:
		return usage.Errorf("%v describes records, and %v is %v; drop one of them", RecordFormat, Primitive, p)
	case records == nil && (bits.OnesCount(uint(o.Batch)) > 1 || o.Batch > dta.MaxBatch):
		return usage.Errorf("%v is 1, 2, 4, 8 or 16, not %d", Batch, o.Batch)
	case size != 0 && !p.TakesSize(size):
		return usage.Errorf("%v for %v is %s, not %d; for other sizes use %v write",
			SizeOf(p), p, p.SizeChoices(), max(0, size), Primitive)
	case size == scenario.Empty && o.Verify:
		return usage.Errorf("empty messages write nothing, so there is nothing to %v", Verify)
	case p.Stored() && operation != dta.OpWrite:
		return usage.Errorf("%v %v goes with %v write, or with %v", Operation, operation, Primitive, RecordFormat)
	case effect.Size != 0 && o.Size != 0 && o.Size != effect.Size:
		return usage.Errorf("%v %v works on %d bytes; drop %v", Operation, operation, effect.Size, Size)
	case o.Verify && !effect.Changes:
		return usage.Errorf("%v %v writes nothing to the region, so there is nothing to %v",
			Operation, operation, Verify)
	case records != nil:
		return checkRecords(o, records)
	}
	return nil
}

// CheckHopValue refuses a postcard's value that a query would take for another flow's.
func CheckHopValue(value, limit uint32) error {
	if value <= limit {
		return nil
	}
	return usage.Errorf("the postcard's value %d is above %d, the bound by which a query tells a flow's path from "+
		"another's; raise %v", value, limit, MaxValue)
}
