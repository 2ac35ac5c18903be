package option

import (
	"math"

	"github.com/rocegen/rocegen/internal/dta"
)

// The store that a query reads.
var (
	StoreDir = define(Row{
		Flag: "store", Field: "StoreOptions.Dir", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Text("DIR", &s.Store.Dir) },
		Help:  "the collector's directory",
	})
	StoreImage = define(Row{
		Flag: "image", Field: "StoreOptions.Image", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Text(KindFile, &s.Store.Image) },
		Help:  "in place of --store, the raw memory of one store of another collector",
	})
	// StorePrimitive is an argument of query, and no flag.
	StorePrimitive = define(Row{
		Flag: "primitive", Field: "StoreOptions.Primitive",
		Value: func(s *Settings) Value { return storedPrimitive(&s.Store.Primitive) },
	})
	StoreHash = define(Row{
		Flag: "hash", Field: "StoreOptions.Hash", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Choice(&s.Store.Hash) },
		Help:  "where an image's copies are", Auto: "dta",
	})
	StoreSize = define(Row{
		Flag: "size", Short: "s", Field: "StoreOptions.Size", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Count(&s.Store.Size, 1, math.MaxInt32) },
		Help:  "data bytes of an image's keywrite slots: 4, 8, … 60", Auto: "4",
	})
	StoreEntrySize = define(Row{
		Flag: "entry-size", Field: "StoreOptions.EntrySize", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Count(&s.Store.EntrySize, 1, math.MaxInt32) },
		Help:  "bytes of an image's append entries: 4, 8, … 32", Auto: "4",
	})
	StoreHead = define(Row{
		Flag: "head", Field: "StoreOptions.Head", Group: GroupStore, Commands: InQuery,
		Value: func(s *Settings) Value { return Count(&s.Store.Head, 0, math.MaxUint32) },
		Help:  "the slot of an image's list that is written next", Auto: "0",
	})
	StoreRedundancy = define(Row{
		Flag: "redundancy", Field: "StoreOptions.Redundancy", Group: GroupQuery, Commands: InQuery,
		Value: func(s *Settings) Value { return Count(&s.Store.Redundancy, 1, dta.MaxRedundancy) },
		Help:  "copies that were written", Auto: "what the store has recorded",
	})
	StoreMaxValue = define(Row{
		Flag: "max-value", Field: "StoreOptions.MaxValue", Group: GroupQuery, Commands: InQuery,
		Value: func(s *Settings) Value { return optionalCount(&s.Store.MaxValue, math.MaxUint32) },
		Help:  "postcard: the highest value that a hop can have", Auto: "what the store has recorded, else 262144",
	})
	StoreList = define(Row{
		Flag: "list", Field: "StoreOptions.List", Group: GroupQuery, Commands: InQuery,
		Value: func(s *Settings) Value { return Count(&s.Store.List, 0, dta.MaxLists-1) },
		Help:  "append: the list, from 0", Auto: "0",
	})
)
